// The middle of one sketch is looked for in the other: among some hundred boxes by coarse levels, and then around the
// best few by finer edges. It takes under a millisecond, bound by the sampling of boxes.
#include "curate/sketch.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "evaluate/row_arithmetic.h"

namespace tacit {
namespace {

constexpr int sketch_side = Sketch::side, coarse = 8, middling = 14, fine = 28;  // Cells along each side of a box.
constexpr int boxes_refined = 4;
constexpr float faint_edge = 0.5F;  // Of the box's mean edge.
constexpr float hopeless = 0.5F;    // A box that is no better by middling cells is given up.

// Along one axis, in shares of the side. A mirrored span runs backwards.
struct Span {
  float from, to;
};
struct Window {
  Span down, across;
};
constexpr Span middle{0.1F, 0.9F};

template <int Side>
using Grid = std::array<float, static_cast<size_t>(Side) * Side>;

float cosine_of(std::span<const float> a, std::span<const float> b) {
  return dot_product(a, b) / std::sqrt(dot_product(a, a) * dot_product(b, b) + 1e-12F);
}

// A summed-area table, which gives the mean level of any cell, whole pixels or not.
class AreaSums {
 public:
  explicit AreaSums(const Sketch& sketch) {
    const int mean = std::reduce(sketch.levels.begin(), sketch.levels.end(), 0) / (sketch_side * sketch_side);
    for (int y = 0; y < sketch_side; ++y) {
      int in_row = 0;
      for (int x = 0; x < sketch_side; ++x) {
        in_row += sketch.levels[y * sketch_side + x] - mean;
        sums_[y + 1][x + 1] = sums_[y][x + 1] + static_cast<float>(in_row);
      }
    }
  }

  // The strips between the cuts of a span: [column's edge][strip], each summed from the left up to that edge.
  template <int Side>
  using Strips = std::array<std::array<float, Side>, sketch_side + 1>;

  template <int Side>
  Strips<Side> strips(Span down) const {
    Strips<Side> result;
    Line above = line_at(down.from);
    for (int strip = 0; strip < Side; ++strip) {
      const Line below = line_at(cut<Side>(down, strip + 1));
      for (int x = 0; x <= sketch_side; ++x) result[x][strip] = below[x] - above[x];
      above = below;
    }
    return result;
  }

  // [across][down]: mean levels.
  template <int Side>
  static Grid<Side> cells(const Strips<Side>& strips, const Window& window) {
    const float scale = Side * Side / (window.down.to - window.down.from) / (window.across.to - window.across.from) /
                        (sketch_side * sketch_side);
    Grid<Side> grid;
    std::array<float, Side> left = between(strips, window.across.from);
    for (int column = 0; column < Side; ++column) {
      const std::array<float, Side> right = between(strips, cut<Side>(window.across, column + 1));
      for (int y = 0; y < Side; ++y) grid[column * Side + y] = scale * (right[y] - left[y]);
      left = right;
    }
    return grid;
  }

 private:
  using Line = std::array<float, sketch_side + 1>;

  template <int Side>
  static float cut(Span span, int place) {
    return span.from + (span.to - span.from) * static_cast<float>(place) / Side;
  }

  template <class Row>
  static Row between(const std::array<Row, sketch_side + 1>& rows, float share) {
    const int before = std::min(static_cast<int>(share * sketch_side), sketch_side - 1);
    const float part = share * sketch_side - static_cast<float>(before);
    Row row;
    for (size_t i = 0; i < row.size(); ++i) row[i] = rows[before][i] + part * (rows[before + 1][i] - rows[before][i]);
    return row;
  }

  Line line_at(float share) const { return between(sums_, share); }

  std::array<Line, sketch_side + 1> sums_{};
};

template <int Side>
Grid<Side> levels_in(const AreaSums& sums, const Window& window) {
  return AreaSums::cells<Side>(sums.strips<Side>(window.down), window);
}

// Each cell's gradient, at about length 1 unless it is faint for this box. So no few strong edges decide alone.
template <int Side>
auto edges_in(const AreaSums& sums, const Window& window) {
  constexpr int stride = Side + 2, count = Side * Side;
  const Grid<stride> levels = levels_in<stride>(sums, window);
  std::array<float, size_t{2} * count> edges;
  for (int x = 0; x < Side; ++x) {
    const float* column = &levels[(x + 1) * stride + 1];
    for (int y = 0; y < Side; ++y) {
      edges[x * Side + y] = column[y + stride] - column[y - stride];
      edges[count + x * Side + y] = column[y + 1] - column[y - 1];
    }
  }
  const float floor = 1 + faint_edge * faint_edge * dot_product(edges, edges) / count;
  for (int i = 0; i < count; ++i) {
    const float scale = 1 / std::sqrt(floor + edges[i] * edges[i] + edges[count + i] * edges[count + i]);
    edges[i] *= scale;
    edges[count + i] *= scale;
  }
  return edges;
}

// Less the mean of their row and of their column, as a sky above a ground is in most pictures.
Grid<coarse> pattern_of(Grid<coarse> levels) {
  std::array<float, coarse> of_rows{};
  for (int x = 0; x < coarse; ++x) {
    const float mean = std::reduce(&levels[size_t{1} * x * coarse], &levels[size_t{1} * x * coarse] + coarse) / coarse;
    for (int y = 0; y < coarse; ++y) of_rows[y] += (levels[x * coarse + y] -= mean) / coarse;
  }
  for (int x = 0; x < coarse; ++x) {
    for (int y = 0; y < coarse; ++y) levels[x * coarse + y] -= of_rows[y];
  }
  return levels;
}

// The middle of `part`, or its mirror image, and where it may lie in `whole`.
struct Placing {
  const AreaSums *part, *whole;
  bool mirrored;
  Window window;
  float score;

  Window own_window() const { return {middle, mirrored ? Span{middle.to, middle.from} : middle}; }
};

std::vector<Span> spans_to_try() {
  std::vector<Span> spans;
  for (const float length : {0.8F, 0.68F, 0.58F, 0.49F, 0.42F}) {
    const int steps = 2 * static_cast<int>(std::round((1 - length) / length * coarse / 2));  // About a cell each.
    for (int step = 0; step <= steps; ++step) {
      const float from = (1 - length) * static_cast<float>(step) / static_cast<float>(steps);
      spans.push_back({from, from + length});
    }
  }
  return spans;
}

void add_coarse_placings(const AreaSums& part, const AreaSums& whole, std::vector<Placing>& placings) {
  static const std::vector<Span> spans = spans_to_try();
  std::array<Placing, 2> ways{Placing{&part, &whole, false}, Placing{&part, &whole, true}};
  const std::array wanted{pattern_of(levels_in<coarse>(part, ways[0].own_window())),
                          pattern_of(levels_in<coarse>(part, ways[1].own_window()))};
  const float own_square = dot_product(wanted[0], wanted[0]);
  for (const Span down : spans) {
    const auto strips = whole.strips<coarse>(down);
    for (const Span across : spans) {
      const float aspect = (down.to - down.from) / (across.to - across.from);
      if (std::max(aspect, 1 / aspect) > 1.7F) continue;
      const Grid<coarse> found = pattern_of(AreaSums::cells<coarse>(strips, {down, across}));
      const float scale = 1 / std::sqrt(own_square * dot_product(found, found) + 1e-12F);
      for (Placing& way : ways) {
        way.window = {down, across};
        way.score = scale * dot_product(wanted[way.mirrored ? 1 : 0], found);
        placings.push_back(way);
      }
    }
  }
}

// Moves one side of the box at a time while that helps, by ever smaller steps.
template <int Side>
void refine(Placing& placing, std::initializer_list<float> steps) {
  constexpr float shortest = 0.36F;
  constexpr int most_rounds = 4;
  const auto wanted = edges_in<Side>(*placing.part, placing.own_window());
  placing.score = cosine_of(wanted, edges_in<Side>(*placing.whole, placing.window));
  const auto improves = [&](Span Window::*axis, float Span::*end, float step) {
    Window moved = placing.window;
    Span& span = moved.*axis;
    span.*end += step;
    if (span.from < 0 || span.to > 1 || span.to - span.from < shortest) return false;
    const float score = cosine_of(wanted, edges_in<Side>(*placing.whole, moved));
    if (score <= placing.score) return false;
    placing.window = moved;
    placing.score = score;
    return true;
  };
  for (const float step : steps) {
    bool has_moved = true;
    for (int round = 0; has_moved && round < most_rounds; ++round) {
      has_moved = false;
      for (const auto axis : {&Window::down, &Window::across}) {
        for (const auto end : {&Span::from, &Span::to}) {
          if (improves(axis, end, step) || improves(axis, end, -step)) has_moved = true;
        }
      }
    }
  }
}

float likeness_of_middles(const AreaSums& a, const AreaSums& b) {
  return cosine_of(edges_in<fine>(a, {middle, middle}), edges_in<fine>(b, {middle, middle}));
}

}  // namespace

float likeness_in_place(const Sketch& a, const Sketch& b) { return likeness_of_middles(AreaSums(a), AreaSums(b)); }

float likeness(const Sketch& a, const Sketch& b) {
  const AreaSums first(a), second(b);
  std::vector<Placing> placings;
  add_coarse_placings(first, second, placings);
  add_coarse_placings(second, first, placings);
  std::ranges::partial_sort(placings, placings.begin() + boxes_refined, std::greater(), &Placing::score);
  placings.resize(boxes_refined);
  for (Placing& placing : placings) refine<middling>(placing, {0.03F});
  Placing best = std::ranges::max(placings, {}, &Placing::score);
  if (best.score >= hopeless) refine<fine>(best, {0.015F, 0.007F});
  return std::max(best.score, likeness_of_middles(first, second));
}

}  // namespace tacit
