#include "train/kept_neighbours.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/error.h"
#include "io/input_file.h"
#include "io/npy.h"

namespace tacit {
namespace {

constexpr const char* neighbours_file = "start-neighbours.npy";

// fp32 [rows, k], by the cosine. In a sample of under 41, k is a quarter of the others.
Array nearest_rows(const Features& sample) {
  const int64_t rows = sample.rows(), k = std::clamp<int64_t>((rows - 1) / 4, 1, 10);
  const auto dot = [&](int64_t a, int64_t b) {
    return std::inner_product(sample.row(a).begin(), sample.row(a).end(), sample.row(b).begin(), 0.);
  };
  std::vector<double> lengths(rows);
  for (int64_t row = 0; row < rows; ++row) lengths[row] = std::sqrt(dot(row, row));
  std::vector<float> nearest;
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<std::pair<double, int64_t>> others;
    for (int64_t other = 0; other < rows; ++other) {
      const double distance = -dot(row, other) / lengths[other];
      if (other != row) others.emplace_back(std::isfinite(distance) ? distance : INFINITY, other);
    }
    std::ranges::partial_sort(others, others.begin() + k);
    for (int64_t place = 0; place < k; ++place) nearest.push_back(static_cast<float>(others[place].second));
  }
  return Array::of({rows, k}, nearest);
}

}  // namespace

void save_neighbours(const std::filesystem::path& run, const Features& sample) {
  AtomicFile file(run / neighbours_file);
  file.write(to_npy(nearest_rows(sample)));
  file.commit();
}

double share_of_neighbours_kept(const std::filesystem::path& run, const Features& sample) try {
  const Array start = parse_npy(read_unpacked(run / neighbours_file), neighbours_file);
  const Array now = nearest_rows(sample);
  if (start.shape != now.shape) return NAN;
  const std::vector<float> before = start.values<float>(), after = now.values<float>();
  const int64_t k = now.shape[1];
  int64_t kept = 0;
  for (int64_t at = 0; at < now.count(); ++at)
    kept += std::ranges::count(std::span(after).subspan(at / k * k, k), before[at]);
  return static_cast<double>(kept) / static_cast<double>(now.count());
} catch (const InputError&) {
  return NAN;
}

}  // namespace tacit
