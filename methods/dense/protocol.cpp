#include "methods/dense/protocol.h"

#include <fmt/core.h>

#include "data/pairs/pair_batch.h"
#include "dist/together.h"
#include "methods/dense/flow_finder.h"
#include "run/same_data.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

Pair pair_to_score(const PairSet& pairs, int64_t index) {
  Pair pair = pairs.pair(index);
  black_out(pair.source);
  black_out(pair.target);
  return pair;
}

PyramidLevel both_images(const Pair& pair) { return {{{pair.source, pair.size}, {pair.target, pair.size}}}; }

FoundFlow matched(const PairProtocol& protocol, const Pair& pair, PixelEncoder& encoder, Matcher& matcher) {
  return find_flow(encoder, matcher, both_images(pair), {.raw = !protocol.local, .search = protocol.search});
}

// The mean error over all pairs, and the visible error of each set if there are several.
struct Errors {
  EndPointError whole;
  NamedValues by_set;

  void add_to(Scores& scores, const std::string& name) const {
    scores.push_back({.name = name, .value = whole.visible, .percent = false});
    for (const auto& [set, value] : by_set) {
      scores.push_back({.name = fmt::format("{}_{}", name, set), .value = value, .percent = false});
    }
  }
};

// Each rank takes a run of each set, so the sums do not depend on the ranks.
Errors errors_of(const PairProtocol& protocol, const Session& session,
                 const std::function<std::vector<float>(const Pair&)>& flow_of) {
  Communicator& world = session.world;
  const auto [rank, ranks] = world.ranks();
  WorkMeter meter(session.observer, "matching pairs", protocol.size());
  MeanEndPointError whole;
  NamedValues by_set;
  for (const PairProtocol::Set& set : protocol.sets) {
    require_same_data(
        world, [&] { return set.pairs->fingerprint(); }, "the set of pairs");
    std::vector<EndPointError> mine;
    together(world, [&, rank = rank, ranks = ranks] {
      for (int64_t i = set.count * rank / ranks; i < set.count * (rank + 1) / ranks; ++i) {
        const Pair pair = pair_to_score(*set.pairs, i);
        mine.push_back(end_point_error(pair, flow_of(pair)));
        meter.advance(ranks);
      }
    });
    MeanEndPointError own;
    for (const EndPointError& error : gather(world, mine)) {
      whole.add(error);
      own.add(error);
    }
    if (protocol.sets.size() > 1) by_set.emplace_back(set.name, own.mean().visible);
  }
  return {whole.mean(), by_set};
}

}  // namespace

int64_t PairProtocol::size() const {
  int64_t count = 0;
  for (const Set& set : sets) count += set.count;
  return count;
}

Scores PairProtocol::score(const Session& session, PixelEncoder& encoder) const {
  Matcher matcher(*session.backend, session.program);
  const Errors errors =
      errors_of(*this, session, [&](const Pair& pair) { return matched(*this, pair, encoder, matcher).flow; });
  Scores scores;
  errors.add_to(scores, "aepe");
  scores.push_back({.name = "aepe_all", .value = errors.whole.all, .percent = false});
  return scores;
}

Scores PairProtocol::baselines(const Session& session) const {
  Matcher matcher(*session.backend, session.program);
  Scores scores;
  const auto add = [&](const std::string& name, const auto& flow_of) {
    errors_of(*this, session, flow_of).add_to(scores, name);
  };
  add("aepe_zero_flow", zero_flow);
  add("aepe_patches",
      [&](const Pair& pair) { return local ? flow_of_colours(both_images(pair)) : patch_flow(matcher, pair, search); });
  if (!sets.front().pairs->pair(0).source.rest.empty()) {
    add("aepe_floor", [&](const Pair& pair) { return rest_flow(matcher, pair, search); });
  }
  return scores;
}

NamedArrays PairProtocol::pictures(const Session& session, PixelEncoder& encoder) const {
  Matcher matcher(*session.backend, session.program);
  NamedArrays pictures;
  together(session.world, [&] {
    for (const Set& set : sets) {
      for (int64_t i = 0; i < std::min<int64_t>(2, set.count); ++i) {
        const FoundFlow found = matched(*this, pair_to_score(*set.pairs, i), encoder, matcher);
        pictures[fmt::format("{}_{}", set.name, i)] =
            match_picture(found.images[0].side(), found.images[1].side(), found.flow).array();
      }
    }
  });
  return pictures;
}

}  // namespace tacit
