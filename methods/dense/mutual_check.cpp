#include "methods/dense/mutual_check.h"

#include <queue>

namespace tacit {
namespace {

constexpr float most_round_trip = 1;  // In pixels.
// An island is a region in which neighbours' flows differ by little. It is kept if it has so many pixels, or in a small
// image one for each `pixels_for_one` of that.
constexpr float most_step_in_island = 1.5;
constexpr int64_t least_island = 30, pixels_for_one = 500;
constexpr float length_of_edge = 200;  // In pixels, from black to white.

void for_each_neighbour(int32_t pixel, ImageSize size, const auto& visit) {
  const int32_t x = pixel % size.width;
  if (x > 0) visit(pixel - 1);
  if (x + 1 < size.width) visit(pixel + 1);
  if (pixel >= size.width) visit(pixel - size.width);
  if (pixel + size.width < size.pixels()) visit(pixel + size.width);
}

// Without their rim, as far as that leaves half of them.
std::vector<uint8_t> inner_pixels(std::span<const uint8_t> kept, ImageSize size, int rim) {
  std::vector<uint8_t> inner(kept.begin(), kept.end());
  for (int i = 0; i < rim; ++i) {
    std::vector<uint8_t> eroded = inner;
    for (int32_t pixel = 0; pixel < size.pixels(); ++pixel) {
      if (inner[pixel] == 0) for_each_neighbour(pixel, size, [&](int32_t other) { eroded[other] = 0; });
    }
    if (2 * std::ranges::count(eroded, 1) < std::ranges::count(kept, 1)) break;
    inner = std::move(eroded);
  }
  return inner;
}

}  // namespace

std::vector<uint8_t> mutual_matches(const FeatureMap& source, const FeatureMap& target, std::span<const float> forward,
                                    std::span<const float> backward) {
  std::vector<uint8_t> kept(source.size.pixels());
  for (int64_t pixel = 0; pixel < source.size.pixels(); ++pixel) {
    const auto [row, column] = std::div(pixel, int64_t{source.size.width});
    const float across = forward[2 * pixel], down = forward[2 * pixel + 1];
    const float x = std::round(static_cast<float>(column) + across), y = std::round(static_cast<float>(row) + down);
    if (!source.is_foreground(pixel) || !is_within(x, y, target.size)) continue;
    const int64_t match = static_cast<int64_t>(y) * target.size.width + static_cast<int64_t>(x);
    const float miss = std::hypot(across + backward[2 * match], down + backward[2 * match + 1]);
    kept[pixel] = target.is_foreground(match) && miss <= most_round_trip ? 1 : 0;
  }
  return kept;
}

void drop_islands(std::vector<uint8_t>& kept, std::span<const float> flow, ImageSize size) {
  const int64_t least = std::min(least_island, size.pixels() / pixels_for_one);
  std::vector<uint8_t> unseen = kept;
  std::vector<int32_t> island;
  for (int32_t start = 0; start < size.pixels(); ++start) {
    if (std::exchange(unseen[start], 0) == 0) continue;
    island = {start};
    for (size_t i = 0; i < island.size(); ++i) {
      const int64_t from = island[i];
      for_each_neighbour(island[i], size, [&](int64_t to) {
        const float step = std::abs(flow[2 * to] - flow[2 * from]) + std::abs(flow[2 * to + 1] - flow[2 * from + 1]);
        if (step <= most_step_in_island && std::exchange(unseen[to], 0) != 0)
          island.push_back(static_cast<int32_t>(to));
      });
    }
    if (std::ssize(island) >= least) continue;
    for (const int32_t pixel : island) kept[pixel] = 0;
  }
}

// Dijkstra's search, from all kept pixels at once.
void fill_dropped(std::span<float> flow, std::span<const uint8_t> kept, const MatchSide& source, int rim) {
  const ImageSize size = source.features.size;
  const std::vector<uint8_t> seeds = inner_pixels(kept, size, rim);
  std::vector<float> spread_flow(flow.begin(), flow.end());
  using Reached = std::pair<float, int32_t>;
  std::priority_queue<Reached, std::vector<Reached>, std::greater<>> front;
  std::vector<float> distances(kept.size());
  std::ranges::transform(seeds, distances.begin(), [](uint8_t is_kept) { return is_kept != 0 ? 0 : INFINITY; });
  const auto spread = [&](int32_t from) {
    for_each_neighbour(from, size, [&](int32_t to) {
      if (seeds[to] != 0) return;
      const float distance = distances[from] + 1 + length_of_edge * colour_distance(source.rgb, from, to);
      if (distance >= distances[to]) return;
      distances[to] = distance;
      std::copy_n(&spread_flow[2 * int64_t{from}], 2, &spread_flow[2 * int64_t{to}]);
      if (kept[to] == 0) std::copy_n(&spread_flow[2 * int64_t{to}], 2, &flow[2 * int64_t{to}]);
      front.emplace(distance, to);
    });
  };
  for (int32_t pixel = 0; pixel < size.pixels(); ++pixel) {
    if (seeds[pixel] != 0) spread(pixel);
  }
  while (!front.empty()) {
    const auto [distance, pixel] = front.top();
    front.pop();
    if (distance == distances[pixel]) spread(pixel);
  }
}

}  // namespace tacit
