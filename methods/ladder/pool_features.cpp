#include "methods/ladder/pool_features.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "dist/together.h"
#include "methods/ladder/pool.h"

namespace tacit {
namespace {

constexpr double seconds_between_parts = 15;

// Positions are stored as doubles, which hold them exactly.
NamedArrays arrays_of_part(const Features& part, int64_t tried) {
  return {{"features", Array::of({part.rows(), part.width}, part.values)},
          {"positions", Array::of({part.rows()}, std::vector<double>(part.indices.begin(), part.indices.end()))},
          {"tried", Array::of({}, std::vector{static_cast<double>(tried)})}};
}

}  // namespace

PoolFeatures::PoolFeatures(std::string name, const Embedder& embedder, DatasetPtr images, Memos& memos)
    : name_(std::move(name)),
      embedder_(embedder),
      images_(std::move(images)),
      memos_(memos),
      features_{.width = element_count(embedder.shape())} {
  for (NamedArrays part; memos_.recall(part_name(), part);) {
    const auto values = part.extract("features");
    broadcast(embedder_.session().world, part);
    const std::vector<double> positions = part.at("positions").values<double>();
    add({features_.width, values ? values.mapped().values<float>() : std::vector<float>(),
         std::vector<int64_t>(positions.begin(), positions.end())},
        static_cast<int64_t>(part.at("tried").values<double>().at(0)), seconds_of(part));
  }
}

std::string PoolFeatures::part_name() const { return fmt::format("{}-from-{}", name_, tried_); }

void PoolFeatures::add(const Features& part, int64_t tried, double seconds) {
  const bool keeps = embedder_.session().world.ranks().rank == 0;
  features_.append({part.width, keeps ? part.values : std::vector<float>(), part.indices});
  tried_ = tried;
  seconds_ += seconds;
}

void PoolFeatures::extend(int64_t count, double deadline) {
  count = std::min(count, images_->size());
  double began = memos_.seconds();
  if (tried_ >= count || began >= deadline) return;

  const int64_t first = tried_;
  Features part{.width = features_.width};
  const auto save = [&](int64_t tried, double now) {
    memos_.keep(part_name(), arrays_of_part(part, tried), now - began);
    add(std::exchange(part, {.width = part.width}), tried, now - std::exchange(began, now));
  };
  const auto take = [&](const Features& mine, int64_t done) {
    Features batch = gather_features(embedder_.session().world, mine);
    for (int64_t& index : batch.indices) index += first;
    part.append(batch);
    const double now = memos_.seconds();
    if (first + done == count || now >= deadline || now - began > seconds_between_parts) save(first + done, now);
    return now < deadline;
  };
  embedder_.extractor(subset(images_, indices_between(first, count))).run_while(take);
}

std::span<const int64_t> PoolFeatures::readable(int64_t count) const {
  return {features_.indices.begin(), std::ranges::lower_bound(features_.indices, count)};
}

Features PoolFeatures::first(int64_t count) const {
  const std::span<const int64_t> positions = readable(count);
  const auto values = features_.values.begin();
  return {features_.width,
          {values, values + (features_.values.empty() ? 0 : std::ssize(positions) * features_.width)},
          {positions.begin(), positions.end()}};
}

}  // namespace tacit
