// The approximate graph, against plain loops in double precision.
#include "evaluate/neighbour_graph.h"

#include <set>

#include "engine/random.h"
#include "evaluate/row_arithmetic.h"
#include "tests/support/catch.h"

namespace tacit {
namespace {

// Rows round 30 centres, in a width that is no multiple of any vector's. The last `copies` are all the first row.
Features clustered_rows(int64_t count, int64_t copies) {
  Features rows{.width = 45, .indices = indices_between(0, count)};
  for (int64_t row = 0; row < count; ++row) {
    const int64_t own = row < count - copies ? row : 0;
    Random centre(0, "centre", own % 30), offset(0, "offset", own);
    for (int64_t d = 0; d < rows.width; ++d) rows.values.push_back(2 + centre.normal() + offset.normal());
  }
  scale_to_unit_length(rows);
  return rows;
}

double plain_cosine(const Features& rows, int64_t a, int64_t b) {
  double sum = 0;
  for (int64_t d = 0; d < rows.width; ++d) sum += double{rows.row(a)[d]} * rows.row(b)[d];
  return sum;
}

TEST_CASE("the approximate graph has nearly all true neighbours, knows how many, and repeats on any threads") {
  constexpr int64_t k = 10, distinct = 9000;
  constexpr int64_t cell = 6;  // So small that the cells alone give few of the neighbours.
  const Features rows = clustered_rows(distinct + 500, 500);
  Settings settings(device_settings());
  settings.inherit({{"device", "cpu"}}, "the test's");
  SingleProcess alone;
  Observer silent;
  const Session session(settings, alone, silent);
  const NeighbourGraph graph = approximate_neighbours(session, rows, k, 1, cell);

  double hits = 0, wanted = 0, worst_error = 0;
  for (int64_t row = 0; row < distinct; row += 17) {
    std::vector<double> cosines;
    cosines.reserve(rows.rows());
    for (int64_t other = 0; other < rows.rows(); ++other)
      cosines.push_back(other == row ? -1 : plain_cosine(rows, row, other));
    std::ranges::nth_element(cosines, cosines.begin() + k - 1, std::greater());
    std::set<int64_t> others;
    for (const auto [similarity, other] : graph.lists[row]) {
      worst_error = std::max(worst_error, std::abs(similarity - plain_cosine(rows, row, other)));
      hits += plain_cosine(rows, row, other) >= cosines[k - 1] ? 1 : 0;
      if (other != row) others.insert(other);
    }
    wanted += k;
    REQUIRE(std::ssize(others) == k);
    REQUIRE(std::ranges::is_sorted(graph.lists[row], nearer));
  }
  CHECK(worst_error < 1e-6);
  CHECK(hits / wanted > 0.95);
  CHECK(std::abs(hits / wanted - graph.recall.value_or(0)) < 0.02);
  CHECK(std::ranges::all_of(graph.lists.back(), [](Neighbour n) { return n.index == 0 || n.index >= distinct; }));

  const auto same_lists = [](const std::vector<Neighbour>& a, const std::vector<Neighbour>& b) {
    return std::ranges::equal(a, b, {}, &Neighbour::index, &Neighbour::index);
  };
  CHECK(std::ranges::equal(approximate_neighbours(session, rows, k, 3, cell).lists, graph.lists, same_lists));
}

}  // namespace
}  // namespace tacit
