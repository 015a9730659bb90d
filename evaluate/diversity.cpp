#include "evaluate/diversity.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/decoder.h"
#include "data/parallel.h"
#include "data/permutation.h"
#include "dist/together.h"
#include "evaluate/principal_components.h"

namespace tacit {
namespace {

using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.); }

std::vector<Vector> centred_unit_rows(const Features& features) {
  std::vector<Vector> rows;
  Vector mean(features.width);
  for (int64_t i = 0; i < features.rows(); ++i) {
    Vector& row = rows.emplace_back(features.row(i).begin(), features.row(i).end());
    const double length = std::max(std::sqrt(dot(row, row)), 1e-30);
    for (size_t c = 0; c < row.size(); ++c) mean[c] += (row[c] /= length) / static_cast<double>(features.rows());
  }
  for (Vector& row : rows) std::ranges::transform(row, mean, row.begin(), std::minus());
  return rows;
}

}  // namespace

Diversity diversity_of(const Features& features) {
  const std::vector<Vector> rows = centred_unit_rows(features);
  std::vector<Vector> gram(rows.size(), Vector(rows.size()));  // It has the covariance's eigenvalues, and is smaller.
  double total = 0;
  Diversity result;
  for (size_t i = 0; i < rows.size(); ++i) {
    total += gram[i][i] = dot(rows[i], rows[i]);
    bool repeats = false;
    for (size_t j = 0; j < i; ++j) {
      gram[i][j] = gram[j][i] = dot(rows[i], rows[j]);
      repeats |= gram[i][i] + gram[j][j] - 2 * gram[i][j] < 1e-10;
    }
    result.distinct += repeats ? 0 : 1;
  }
  if (!std::isfinite(total) || result.distinct < 2) return {.distinct = std::min<int64_t>(result.distinct, 1)};

  Vector shares;
  for (const Vector& row : gram) {
    for (const double value : row) shares.push_back(value / total);
  }
  double entropy = 0;
  for (const double share : eigenvalues_of(shares, std::ssize(rows))) {
    if (share > 0) entropy -= share * std::log(share);
  }
  result.spread = std::sqrt(total / static_cast<double>(rows.size()));
  result.effective_rank = std::exp(entropy);
  return result;
}

DatasetPtr fixed_sample(const Session& session, const DatasetPtr& images, int64_t count) {
  const Ranks ranks = session.world.ranks();
  const Permutation order(images->size(), Random(0, "fixed sample"));
  std::vector<int64_t> mine;
  for (int64_t i = ranks.rank; i < std::min(count, images->size()); i += ranks.count) mine.push_back(order[i]);

  // Bad files are for the training to name and to count: by chance, a sample may hold more than their share.
  visit_in_parallel<ImageReader>(std::ssize(mine), session.loader.threads, [&](ImageReader& reader, int64_t i) {
    try {
      reader.open(*images, mine[i]);
      reader.verify();
    } catch (const BadImage&) {
      mine[i] = -1;
    }
    return true;
  });
  std::erase(mine, -1);
  std::vector<int64_t> all = gather(session.world, mine);
  std::ranges::sort(all);
  return subset(images, std::move(all));
}

}  // namespace tacit
