// The cases of the ops that search a bank.
#include <fmt/core.h>

#include <cmath>

#include "engine/random.h"
#include "tools/selftest/cases.h"

namespace tacit::selftest {
namespace {

struct Sweep {
  int64_t rows, columns, k;
  int labels;       // 0 for none. The last row has one that no column has.
  double rise = 0;  // Of the scores along a row. A steep one has every column beat those before it.
};

// Three blocks, of which the last is partly padding. Scores are whole numbers, so many are equal, and a few are NaN.
std::vector<op::ScoreBlock> trace_blocks(const Sweep& c, Inputs& in) {
  Random random(0, "scores");
  const auto labels = [&](int64_t count, bool with_stranger) {
    std::vector<int32_t> values(count);
    for (int32_t& label : values) label = static_cast<int32_t>(random.below(std::max(c.labels, 1)));
    if (with_stranger) values.back() = -1;
    return c.labels > 0 ? in.given(Array::of({count}, values)) : Tensor();
  };
  const Tensor row_labels = labels(c.rows, true);
  std::vector<op::ScoreBlock> blocks;
  for (int32_t first = 0, columns = static_cast<int32_t>(c.columns); first < 3 * columns; first += columns) {
    std::vector<double> scores(c.rows * columns);
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      const double level = c.rise * static_cast<double>(first + i % columns);
      scores[i] = i % 37 == 5 ? NAN : std::round(level + std::sqrt(columns) * random.normal());
    }
    const Array range = Array::of<int32_t>({2}, {first, first < 2 * columns ? columns : columns - columns / 3});
    blocks.push_back({c.rows, columns, in.given(Array::of({c.rows, columns}, scores), DType::f32), in.given(range),
                      row_labels, labels(columns, false)});
  }
  return blocks;
}

// The lists start as rubbish, which a sweep must ignore.
Tensors trace_sweep(const Sweep& c, Inputs& in) {
  const auto rubbish = [&] { return in.given(Array::of({c.rows, c.k}, std::vector<int32_t>(c.rows * c.k, 7))); };
  const Tensor best = in.fixed({c.rows, c.k}, {.mean = 1e6}), index = rubbish();
  const std::vector<op::ScoreBlock> blocks = trace_blocks(c, in);
  for (const op::ScoreBlock& block : blocks) in.graph.emit(op::TopK{block, c.k, best, index});
  if (c.labels == 0) return {best, index};
  const Tensor counts = rubbish();
  for (const op::ScoreBlock& block : blocks) in.graph.emit(op::CountRivals{block, c.k, best, index, counts});
  return {best, index, counts};
}

}  // namespace

void add_neighbour_cases(Cases& cases) {
  for (const Shape& mnk : {Shape{3, 5, 7}, Shape{7, 32, 9}, Shape{53, 224, 530}}) {
    cases.push_back({"dot products " + to_string(mnk),
                     [=](Inputs& in) -> Tensors {
                       return {dot_products(in.fixed({mnk[0], mnk[2]}), in.fixed({mnk[1], mnk[2]}))};
                     },
                     !mixed, is_large(mnk)});
  }
  for (const Sweep& c : std::vector<Sweep>{{3, 7, 1, 0},
                                           {2, 5, 20, 0},
                                           {5, 70, 6, 3},
                                           {4, 33, 50, 4},
                                           {3, 2601, 200, 0},
                                           {2, 2100, 777, 0, 5},
                                           {3, 1300, 600, 5, 0.01}}) {
    cases.push_back(
        {fmt::format("neighbours: {} of 3 x {} for {}{}", c.k, c.columns, c.rows, c.labels > 0 ? ", by label" : ""),
         [=](Inputs& in) { return trace_sweep(c, in); }, !mixed, c.columns > 1000});
  }
}

}  // namespace tacit::selftest
