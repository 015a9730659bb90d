#include "methods/ladder/propagation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tacit {
namespace {

constexpr float spread = 0.98F;   // The share of a label that each hop passes on.
constexpr int solver_steps = 40;  // And so the most hops that a label goes.
constexpr int sinkhorn_steps = 20;

struct Edge {
  int64_t from, to;
  float weight;  // Both ways.
};

// D^-1/2 W D^-1/2, where W falls with the distance as a share of that to the row's last neighbour.
std::vector<Edge> normalised_graph(const NeighbourLists& neighbours) {
  std::vector<Edge> edges;
  std::vector<float> degrees(neighbours.size());
  const auto distance = [](const Neighbour& other) { return std::max(1 - other.similarity, 0.F); };
  for (int64_t row = 0; row < std::ssize(neighbours); ++row) {
    for (const Neighbour& other : neighbours[row]) {
      const float weight = std::exp(-4 * distance(other) / (distance(neighbours[row].back()) + 1e-6F));
      edges.push_back({row, other.index, weight});
      degrees[row] += weight;
      degrees[other.index] += weight;
    }
  }
  for (Edge& edge : edges) edge.weight /= std::sqrt(degrees[edge.from] * degrees[edge.to]);
  return edges;
}

std::vector<double> column_products(const Matrix& a, const Matrix& b) {
  std::vector<double> sums(a.columns);
  for (int64_t row = 0; row < a.rows; ++row) {
    for (int64_t c = 0; c < a.columns; ++c) sums[c] += double{a[row][c]} * b[row][c];
  }
  return sums;
}

// Z in (I - spread * S) Z = seeds, by conjugate gradients on all columns at once.
Matrix diffuse(const std::vector<Edge>& edges, const Matrix& seeds) {
  Matrix z(seeds.rows, seeds.columns), residual = seeds, direction = seeds;
  std::vector<double> squares = column_products(residual, residual);
  const auto each_entry = [&](const auto& update) {
    for (int64_t row = 0; row < z.rows; ++row) {
      for (int64_t c = 0; c < z.columns; ++c) update(row * z.columns + c, c);
    }
  };
  const auto ratio = [](double a, double b) { return static_cast<float>(b > 0 ? a / b : 0); };
  for (int step = 0; step < solver_steps; ++step) {
    Matrix image = direction;
    for (const auto& [from, to, weight] : edges) {
      for (int64_t c = 0; c < z.columns; ++c) image[from][c] -= spread * weight * direction[to][c];
      for (int64_t c = 0; c < z.columns; ++c) image[to][c] -= spread * weight * direction[from][c];
    }
    std::vector<float> factors(z.columns);
    std::ranges::transform(squares, column_products(direction, image), factors.begin(), ratio);
    each_entry([&](int64_t at, int64_t c) {
      z.values[at] += factors[c] * direction.values[at];
      residual.values[at] -= factors[c] * image.values[at];
    });
    const std::vector<double> earlier = std::exchange(squares, column_products(residual, residual));
    std::ranges::transform(squares, earlier, factors.begin(), ratio);
    each_entry(
        [&](int64_t at, int64_t c) { direction.values[at] = residual.values[at] + factors[c] * direction.values[at]; });
  }
  return z;
}

// [rows, classes]
Matrix likeness_to_class_means(const FeatureSpace& space, const KnownLabels& known) {
  const Matrix& rows = space.directions;
  Matrix means(space.classes, rows.columns);
  for (int64_t row = 0; row < rows.rows; ++row) {
    if (known[row] >= 0) std::ranges::transform(means[known[row]], rows[row], means[known[row]].begin(), std::plus());
  }
  return product(rows, unit_rows(means), {.b = true});
}

// One round of Sinkhorn's iteration.
void scale_towards(const std::vector<float>& shares, Matrix& scores) {
  const std::vector<float> means = column_means(scores);
  for (int64_t row = 0; row < scores.rows; ++row) {
    const std::span<float> chances = scores[row];
    for (int64_t c = 0; c < scores.columns; ++c) chances[c] *= shares[c] / means[c];
    const float total = std::accumulate(chances.begin(), chances.end(), 0.F);
    for (float& chance : chances) chance /= total;
  }
}

}  // namespace

// James and Stein's estimate, on the logarithms. On even pools their variance was at most a quarter of the share of
// neighbours that the rule parts.
std::vector<float> class_shares(const FeatureSpace& space, const KnownLabels& known) {
  std::vector<int> nearest = largest_columns(likeness_to_class_means(space, known));
  std::ranges::transform(known, nearest, nearest.begin(),
                         [](int label, int guess) { return label < 0 ? guess : label; });
  std::vector<float> shares(space.classes);
  double pairs = 0, parted = 0;
  for (size_t row = 0; row < nearest.size(); ++row) {
    ++shares[nearest[row]];
    for (const Neighbour& other : space.neighbours[row]) {
      ++pairs;
      parted += nearest[other.index] != nearest[row] ? 1 : 0;
    }
  }
  const auto classes = static_cast<double>(space.classes);
  double mean = 0, variance = 0;
  for (const float count : shares) mean += std::log(count) / classes;
  for (const float count : shares) variance += std::pow(std::log(count) - mean, 2) / classes;
  const double noise = parted / pairs / 4, trust = variance > noise ? 1 - noise / variance : 0;
  for (float& share : shares) share = static_cast<float>(std::pow(share, trust));
  const float total = std::accumulate(shares.begin(), shares.end(), 0.F);
  for (float& share : shares) share /= total;
  return shares;
}

Matrix balanced(Matrix scores, float power, const std::vector<float>& shares, const KnownLabels& known) {
  for (int64_t row = 0; row < scores.rows; ++row) {
    const float largest = std::ranges::max(scores[row]);
    for (float& score : scores[row]) score = std::max(std::pow(score / largest, power), 1e-15F);
  }
  for (int step = 0; step < sinkhorn_steps; ++step) scale_towards(shares, scores);
  for (int64_t row = 0; row < scores.rows; ++row) {
    if (known[row] < 0) continue;
    std::ranges::fill(scores[row], 0);
    scores[row][known[row]] = 1;
  }
  return scores;
}

Matrix propagate_labels(const FeatureSpace& space, const KnownLabels& known) {
  Matrix seeds(space.directions.rows, space.classes);
  for (int64_t row = 0; row < seeds.rows; ++row) {
    if (known[row] >= 0) seeds[row][known[row]] = 1;
  }
  Matrix z = diffuse(normalised_graph(space.neighbours), seeds);

  // A burst of near copies may have no path to any label. The class means then decide.
  const Matrix likeness = likeness_to_class_means(space, known);
  const std::vector<float> means = column_means(z);
  for (int64_t row = 0; row < z.rows; ++row) {
    for (int64_t c = 0; c < z.columns; ++c) {
      z[row][c] = std::max(z[row][c], 0.F) / means[c] + 1e-10F * std::exp(5 * likeness[row][c]);
    }
  }
  return balanced(std::move(z), 6, class_shares(space, known), known);
}

}  // namespace tacit
