#include "methods/dense/scorer.h"

#include <fmt/core.h>

#include "data/pairs/pair_files.h"
#include "dist/together.h"
#include "methods/dense/pair_sets.h"
#include "methods/evaluation.h"

namespace tacit {

Scorer dense_scorer(Evaluation& evaluation, const Checkpoint& /*first*/) {
  const Session& session = evaluation.session;
  evaluation.refuse(joined({model_settings(), {{"features"}}}));
  SettingTexts recorded = evaluation.run().settings();
  if (evaluation.settings.given("flow-scale"))
    recorded["flow-scale"] = to_text(evaluation.settings.real("flow-scale", 1));
  if (evaluation.sets.empty()) {
    const bool held_out = !recorded.contains("data") || recorded.contains("val") || holds_photos(recorded.at("data"));
    evaluation.sets.push_back({{held_out ? "val" : "train"}});
  }
  std::vector<PairProtocol> protocols;
  together(session.world, [&] {
    for (const Evaluation::Set& set : evaluation.sets) protocols.push_back(pair_protocol_of_run(recorded, set.pairs));
  });
  std::vector<Scores> baselines;  // No checkpoint changes them.
  baselines.reserve(protocols.size());
  for (const PairProtocol& protocol : protocols) baselines.push_back(protocol.baselines(session));

  return [&evaluation, &session, protocols, baselines](const Checkpoint& run) {
    PixelEncoder encoder(session, run.model, run.tensors);
    for (size_t i = 0; i < protocols.size(); ++i) {
      Evaluation::Set& set = evaluation.sets[i];
      set.count = protocols[i].size();
      set.scores = protocols[i].score(session, encoder);
      set.scores.insert(set.scores.end(), baselines[i].begin(), baselines[i].end());
    }
  };
}

Explanation explain_error(const HealthCheck& check, const std::string& /*metric*/) {
  const std::string errors =
      fmt::format("Its error is {:.3g} pixels, where the better of zero flow and its own start has {:.3g}.",
                  check.score, check.bar);
  if (check.verdict == Verdict::learning) return {"The run is learning.", errors};
  return {"The run does not beat zero flow, or its own start.", errors,
          "Give it more --steps or more pairs, and check that --flow-scale suits the data."};
}

ReportPictures dense_pictures(const Session& session, const Checkpoint& run, const SettingTexts& recorded,
                              const std::filesystem::path& pairs) {
  PixelEncoder encoder(session, run.model, run.tensors);
  return {"Matches",
          "Two images with some of their matches, their features as colours, and the second warped onto the first.",
          pair_protocol_of_run(recorded, pairs).pictures(session, encoder)};
}

}  // namespace tacit
