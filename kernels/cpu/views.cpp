// Resize, colour, blur and levels, each a pass over an 8-bit view that stays in the core's cache. The crop and the
// mirror are part of the resize, and all colour steps share one pass. Bound by arithmetic.
#include "kernels/cpu/views.h"

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/threads.h"
#include "kernels/ops/views.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/views.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<uint8_t, Floats> bytes;
using Bytes = hn::Vec<decltype(bytes)>;

// Each array has room for a whole vector past its end.
struct Workspace {
  Workspace(void* memory, int64_t height, int64_t width) : scratch(memory) {
    constexpr int64_t side = ViewPlan::max_source_side, slack = 16;
    image = scratch.take<uint8_t>(3 * (height * width + slack));
    view_row = scratch.take<float>(3 * (width + 2 * ViewPlan::max_blur_radius) + slack);
    first_columns = scratch.take<int>(width);
    row_weights = scratch.take<float>(side);
    column_weights = scratch.take<float>(4 * side + 5 * width);
    source_row = scratch.take<float>(6 * side + slack);  // Padded taps may reach its own width past a row.
    recent_rows = scratch.take<uint8_t>((3 * width + slack) * std::min(4 * side / height + 5, side));
  }

  Scratch scratch;
  uint8_t *image, *recent_rows;
  int* first_columns;
  float *view_row, *row_weights, *column_weights, *source_row;
};

HWY_INLINE auto load_integers(const uint8_t* from) { return hn::PromoteTo(integers, hn::LoadU(bytes, from)); }
HWY_INLINE Vec widen(Bytes levels) { return hn::ConvertTo(floats, hn::PromoteTo(integers, levels)); }
HWY_INLINE Bytes narrow(Vec levels) { return hn::DemoteTo(bytes, hn::NearestInt(levels)); }

// ---- Resize ----

// sums[i] = the weighted sum of source[t * row_bytes + i] over the taps t. Reads nothing past `count`.
HWY_INLINE void sum_rows(const uint8_t* source, int64_t row_bytes, const float* weights, int taps, int count,
                         float* sums) {
  const auto sum_at = [&](int64_t i, auto lanes_present) HWY_ATTR {
    Vec sum = splat(weights[0]) * load(source + i, lanes_present);
    for (int t = 1; t < taps; ++t) {
      sum = hn::MulAdd(splat(weights[t]), load(source + t * row_bytes + i, lanes_present), sum);
    }
    store(sum, sums + i);
  };
  if (count < lanes) return sum_at(0, int64_t{count});
  for (int64_t i = 0; i < count; i += lanes) sum_at(std::min(i, count - lanes), Whole{});  // The last overlaps.
}

// One pixel is one short vector, which needs no gathers. Its fourth lane is overwritten by the next pixel.
// weights: [width, taps]. A `fixed_taps` other than 0 equals `taps`, and unrolls the sum.
template <int fixed_taps>
void sum_columns(const float* source, const int* first, const float* weights, int taps, int width, float* row) {
  constexpr hn::FixedTag<float, 4> pixel;
  const int count = fixed_taps != 0 ? fixed_taps : taps;
  for (int x = 0; x < width; ++x, weights += count) {
    const float* tap = source + 3 * first[x];
    auto sum = hn::Set(pixel, weights[0]) * hn::LoadU(pixel, tap);
#pragma GCC unroll 4
    for (int t = 1; t < count; ++t) sum = hn::MulAdd(hn::Set(pixel, weights[t]), hn::LoadU(pixel, tap + 3 * t), sum);
    hn::StoreU(sum, pixel, row + 3 * x);
  }
}

// Gives every column of the view the same number of taps, by padding with zeros, and returns that number.
template <class Taps>
int tabulate_columns(const ViewPlan& plan, int width, int* first, float* weights) {
  const int taps = Taps::most(plan.x, width);
  for (int x = 0; x < width; ++x) {
    const Taps column(plan.x, width, plan.mirrored != 0 ? width - 1 - x : x);
    first[x] = column.first;
    for (int t = 0; t < taps; ++t) {
      weights[x * taps + t] = column.first + t < column.end ? column.weight(column.first + t) : 0;
    }
  }
  return taps;
}

// Down the columns first, which takes whole vectors and leaves fewer rows for the slower pass.
HWY_FLATTEN void resize(const ViewPlan& plan, const uint8_t* source, int height, int width, const Workspace& space) {
  const auto [scratch, image, recent_rows, first_columns, view_row, row_weights, column_weights, source_row] = space;
  const int taps = tabulate_columns<LinearTaps>(plan, width, first_columns, column_weights);
  std::fill_n(source_row + 3 * plan.x.pixels, 3 * taps + 1, 0.F);
  std::fill_n(view_row + 3 * width, lanes, 0.F);
  for (int y = 0; y < height; ++y) {
    const LinearTaps rows(plan.y, height, y);
    for (int i = rows.first; i < rows.end; ++i) row_weights[i - rows.first] = rows.weight(i);
    sum_rows(source + int64_t{rows.first} * plan.row_bytes, plan.row_bytes, row_weights, rows.end - rows.first,
             3 * plan.x.pixels, source_row);
    switch (taps) {
      case 2: sum_columns<2>(source_row, first_columns, column_weights, taps, width, view_row); break;
      case 3: sum_columns<3>(source_row, first_columns, column_weights, taps, width, view_row); break;
      case 4: sum_columns<4>(source_row, first_columns, column_weights, taps, width, view_row); break;
      default: sum_columns<0>(source_row, first_columns, column_weights, taps, width, view_row);
    }
    uint8_t* out = image + int64_t{3} * width * y;
    for (int i = 0; i < 3 * width; i += lanes) store(load(view_row + i), out + i);
  }
}

HWY_INLINE void round_halves_up(const float* levels, int64_t count, uint8_t* out) {
  for (int64_t i = 0; i < count; i += lanes) store(hn::Floor(load(levels + i) + splat(0.5F)), out + i);
}

// Each row of the source is resized once, into a ring that holds as many as one row of the view reads.
template <class Taps>
void resize_as_pillow(const ViewPlan& plan, const uint8_t* source, int height, int width, const Workspace& space) {
  const auto [scratch, image, recent_rows, first_columns, view_row, row_weights, column_weights, source_row] = space;
  const int taps = tabulate_columns<Taps>(plan, width, first_columns, column_weights);
  const int64_t ring = Taps::most(plan.y, height), count = 3 * width;
  std::fill_n(source_row + 3 * plan.x.pixels, 3 * taps + 1, 0.F);
  std::fill_n(view_row + count, lanes, 0.F);
  for (int y = 0, next = 0; y < height; ++y) {
    const Taps rows(plan.y, height, y);
    for (next = std::max(next, rows.first); next < rows.end; ++next) {
      constexpr float whole = 1;
      sum_rows(source + int64_t{next} * plan.row_bytes, 0, &whole, 1, 3 * plan.x.pixels, source_row);
      sum_columns<0>(source_row, first_columns, column_weights, taps, width, view_row);
      round_halves_up(view_row, count, recent_rows + next % ring * (count + lanes));
    }
    std::fill_n(view_row, count, 0.F);
    for (int tap = rows.first; tap < rows.end; ++tap) {
      const uint8_t* row = recent_rows + tap % ring * (count + lanes);
      const Vec weight = splat(rows.weight(tap));
      for (int i = 0; i < count; i += lanes) store(hn::MulAdd(weight, load(row + i), load(view_row + i)), view_row + i);
    }
    round_halves_up(view_row, count, image + count * y);
  }
}

// ---- Colour ----

HWY_INLINE Vec luma(Vec r, Vec g, Vec b) {
  return hn::MulAdd(splat(0.299F), r, hn::MulAdd(splat(0.587F), g, splat(0.114F) * b));
}

HWY_INLINE Vec clamp(Vec x, float high) { return hn::Min(hn::Max(x, splat(0)), splat(high)); }

// A rotation keeps a pixel's largest and smallest channel. Hues are in sixths of a turn.
HWY_INLINE void rotate_hue(float turns, Vec& r, Vec& g, Vec& b) {
  const Vec high = hn::Max(r, hn::Max(g, b));
  const Vec range = high - hn::Min(r, hn::Min(g, b));
  const auto red = high == r, green = high == g;
  const Vec sector = hn::IfThenElse(red, splat(0), hn::IfThenElse(green, splat(2), splat(4)));
  const Vec lean = hn::IfThenElse(red, g - b, hn::IfThenElse(green, b - r, r - g));
  const Vec hue = lean / hn::Max(range, splat(1e-6F)) + sector + splat(6 * turns);
  // A channel is `high` within one sixth of its own hue, and falls by `range` over the next sixth.
  const auto channel = [&](float own_hue) HWY_ATTR {
    const Vec apart = hn::Abs(hue - splat(own_hue));
    const Vec distance = hn::Min(apart, hn::Abs(apart - splat(6)));
    return hn::NegMulAdd(range, clamp(distance - splat(1), 1), high);
  };
  r = channel(0), g = channel(2), b = channel(4);
}

// Loads a vector of pixels and takes them through the plan's first `steps` colour steps.
HWY_INLINE void recolor_pixels(const ViewPlan& plan, int steps, float mean_luma, const uint8_t* pixels, Vec& r, Vec& g,
                               Vec& b) {
  Bytes r8, g8, b8;
  hn::LoadInterleaved3(bytes, pixels, r8, g8, b8);
  r = widen(r8), g = widen(g8), b = widen(b8);
  for (int i = 0; i < steps; ++i) {
    const auto [kind, amount] = plan.color[i];
    if (kind == ColorStep::Kind::hue) {
      rotate_hue(amount, r, g, b);
      continue;
    }
    const Vec other =
        kind == ColorStep::Kind::saturation ? luma(r, g, b) : splat(kind == ColorStep::Kind::contrast ? mean_luma : 0);
    const Vec shift = other * splat(1 - amount);
    r = clamp(hn::MulAdd(r, splat(amount), shift), 255);
    g = clamp(hn::MulAdd(g, splat(amount), shift), 255);
    b = clamp(hn::MulAdd(b, splat(amount), shift), 255);
  }
}

float mean_luma_before(const ViewPlan& plan, int step, const uint8_t* image, int64_t count) {
  constexpr int64_t run = 4096;  // Pixels summed in single precision.
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += run) {
    Vec sum = splat(0), r, g, b;
    for (int64_t i = begin; i < std::min(begin + run, count); i += lanes) {
      recolor_pixels(plan, step, 0, image + 3 * i, r, g, b);
      sum = sum + hn::IfThenElseZero(hn::FirstN(floats, std::min(count - i, run)), luma(r, g, b));
    }
    total += sum_of_lanes(sum);
  }
  return static_cast<float>(total / static_cast<double>(count));
}

void recolor(const ViewPlan plan, uint8_t* image, int64_t count) {  // A copy, which no store can alias.
  const int contrast = plan.contrast_step();
  const float mean_luma = contrast < 0 ? 0 : mean_luma_before(plan, contrast, image, count);
  for (int64_t i = 0; i < count; i += lanes) {
    Vec r, g, b;
    recolor_pixels(plan, plan.color_steps, mean_luma, image + 3 * i, r, g, b);
    hn::StoreInterleaved3(narrow(r), narrow(g), narrow(b), bytes, image + 3 * i);
  }
}

// ---- Blur ----

// Down the columns into `padded_row`, then along it. Taps at the same distance share a multiplication.
template <int radius>
void blur(const ViewPlan& plan, const uint8_t* image, int height, int width, float* padded_row, uint8_t* view) {
  if constexpr (radius > 1) {
    if (plan.blur_radius() < radius) return blur<radius - 1>(plan, image, height, width, padded_row, view);
  }
  const auto weights = blur_weights(plan);
  const int count = 3 * width;
  float* row = padded_row + 3 * radius;
  std::fill_n(row + count, 3 * radius + lanes, 0.F);
  for (int y = 0; y < height; ++y) {
    std::array<const uint8_t*, 2 * radius + 1> rows{};
    for (int t = -radius; t <= radius; ++t) rows[radius + t] = image + int64_t{count} * reflect(y + t, height);
    for (int i = 0; i < count; i += lanes) {
      Vec sum = splat(weights[0]) * load(rows[radius] + i);
      TACIT_UNROLL
      for (int t = 1; t <= radius; ++t) {
        const auto pair = load_integers(rows[radius - t] + i) + load_integers(rows[radius + t] + i);
        sum = hn::MulAdd(splat(weights[t]), hn::ConvertTo(floats, pair), sum);
      }
      store(sum, row + i);
    }
    for (int t = 1; t <= radius; ++t) {
      for (const int x : {-t, width - 1 + t}) std::memcpy(row + 3 * x, row + 3 * reflect(x, width), 3 * sizeof(float));
    }
    uint8_t* out = view + int64_t{count} * y;
    for_each_vector(0, count, [&](int64_t i, auto lanes_present) HWY_ATTR {
      Vec sum = splat(weights[0]) * load(row + i);
      TACIT_UNROLL
      for (int t = 1; t <= radius; ++t) {
        sum = hn::MulAdd(splat(weights[t]), load(row + i - 3 * t) + load(row + i + 3 * t), sum);
      }
      store(sum, out + i, lanes_present);
    });
  }
}

// ---- Levels ----

void map_levels(const ViewPlan plan, uint8_t* view, int count) {  // A copy, which no store can alias.
  for (int i = 0; i < 3 * count; ++i) view[i] = static_cast<uint8_t>(plan.solarize(view[i]));
  if (plan.equalized == 0) return;
  std::array<std::array<int32_t, 256>, 3> tables{};
  for (int i = 0; i < count; ++i) {
    for (int c = 0; c < 3; ++c) ++tables[c][view[3 * i + c]];
  }
  for (auto& table : tables) make_equalizing_table(table.data(), count);
  for (int i = 0; i < count; ++i) {
    for (int c = 0; c < 3; ++c) view[3 * i + c] = static_cast<uint8_t>(tables[c][view[3 * i + c]]);
  }
}

}  // namespace

size_t workspace_bytes(int height, int width) { return Workspace(nullptr, height, width).scratch.bytes(); }

void render(const ViewPlan& plan, const uint8_t* pixels, int height, int width, uint8_t* view, void* scratch) {
  const Workspace space(scratch, height, width);
  const int64_t count = int64_t{height} * width;
  const uint8_t* source = pixels + plan.offset;
  switch (plan.filter) {
    case ResizeFilter::fast: resize(plan, source, height, width, space); break;
    case ResizeFilter::bilinear: resize_as_pillow<LinearTaps>(plan, source, height, width, space); break;
    case ResizeFilter::bicubic: resize_as_pillow<CubicTaps>(plan, source, height, width, space); break;
  }
  if (plan.color_steps > 0) recolor(plan, space.image, count);
  if (plan.blur_sigma > 0) {
    blur<ViewPlan::max_blur_radius>(plan, space.image, height, width, space.view_row, view);
  } else {
    std::memcpy(view, space.image, 3 * count);
  }
  if (plan.maps_levels()) map_levels(plan, view, height * width);
}

}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

HWY_EXPORT(workspace_bytes);
HWY_EXPORT(render);

size_t view_scratch_bytes(int height, int width) { return HWY_DYNAMIC_DISPATCH(workspace_bytes)(height, width); }

void render_view(const ViewPlan& plan, const uint8_t* pixels, int height, int width, uint8_t* view, void* scratch) {
  if (plan.blank()) {
    std::memset(view, 0, size_t{3} * height * width);
  } else {
    HWY_DYNAMIC_DISPATCH(render)(plan, pixels, height, width, view, scratch);
  }
}

size_t scratch_bytes(const op::RenderViews& op) { return thread_count() * view_scratch_bytes(op.height, op.width); }

void run(const op::RenderViews& op, void* scratch) {
  const size_t thread_bytes = view_scratch_bytes(op.height, op.width);
  parallel_for(op.rows, [&](int64_t row) {
    render_view(op.plans.as<ViewPlan>()[row], op.pixels.as<uint8_t>(), op.height, op.width,
                op.views.as<uint8_t>() + 3 * row * op.height * op.width,
                static_cast<std::byte*>(scratch) + thread_index() * thread_bytes);
  });
}

}  // namespace tacit::cpu
#endif
