// Augmentation in two kernels, each a block for a 32 x 32 tile of one view. Contrast needs the whole view's
// mean, which is the only reason to part them. Between them a pixel is one word, 0x00BBGGRR.
// A third kernel solarises and equalises the few views that ask for it.
//
// With the source about as large as the views, they move some 15 bytes for each pixel of a view, so they are
// bound by instructions, not by memory. Every branch on the plan goes the same way in a whole block.
// Every multiply-add is written as one, so that a colour rounds to the same level under any compiler.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/views.h"

namespace tacit::cuda {
namespace {

constexpr int tile = warp_lanes;  // A warp takes one row of a tile at a time.
constexpr int max_radius = ViewPlan::max_blur_radius;
constexpr int padded_tile = tile + 2 * max_radius;

struct Rgb {
  float r, g, b;

  __device__ void add(float weight, const Rgb& other) {
    r = fmaf(weight, other.r, r), g = fmaf(weight, other.g, g), b = fmaf(weight, other.b, b);
  }
  __device__ float luma() const { return fmaf(0.114F, b, fmaf(0.587F, g, 0.299F * r)); }
};

// Adding 2^23 puts a whole number in a float's low bits. Conversion instructions run at an eighth of that rate.
constexpr float low_bits = 0x1p23F;

__device__ __forceinline__ float widen(uint32_t level) {
  const uint32_t bits = level | 0x4b000000U;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value - low_bits;
}

__device__ __forceinline__ float clamp(float value, float high) { return fminf(fmaxf(value, 0.F), high); }

__device__ __forceinline__ uint32_t narrow(float level) {
  const float value = clamp(level, 255) + low_bits;
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits & 0xffU;
}

__device__ __forceinline__ Rgb unpack(uint32_t word) {
  return {widen(word & 0xffU), widen(word >> 8 & 0xffU), widen(word >> 16)};
}

__device__ __forceinline__ uint32_t pack(const Rgb& p) { return narrow(p.r) | narrow(p.g) << 8 | narrow(p.b) << 16; }

// A rotation keeps a pixel's largest and smallest channel. Hues are in sixths of a turn.
__device__ __forceinline__ Rgb rotate_hue(const Rgb& p, float turns) {
  const float high = fmaxf(p.r, fmaxf(p.g, p.b)), range = high - fminf(p.r, fminf(p.g, p.b));
  const float sector = high == p.r ? 0.F : high == p.g ? 2.F : 4.F;
  const float lean = high == p.r ? p.g - p.b : high == p.g ? p.b - p.r : p.r - p.g;
  const float hue = fmaf(6.F, turns, lean / fmaxf(range, 1e-6F) + sector);
  const auto channel = [&](float own_hue) {
    const float apart = fabsf(hue - own_hue);
    return fmaf(-range, clamp(fminf(apart, fabsf(apart - 6)) - 1, 1), high);
  };
  return {channel(0), channel(2), channel(4)};
}

__device__ __forceinline__ Rgb recolor(Rgb p, const ViewPlan& plan, int steps, float mean_luma) {
  for (int i = 0; i < steps; ++i) {
    const ColorStep step = plan.color[i];
    if (step.kind == ColorStep::Kind::hue) {
      p = rotate_hue(p, step.amount);
      continue;
    }
    const float other = step.kind == ColorStep::Kind::saturation ? p.luma()
                        : step.kind == ColorStep::Kind::contrast ? mean_luma
                                                                 : 0.F;
    const auto blend = [&](float level) { return clamp(fmaf(level, step.amount, other * (1 - step.amount)), 255); };
    p = {blend(p.r), blend(p.g), blend(p.b)};
  }
  return p;
}

struct Views {
  const ViewPlan* plans;
  int height, width;
  int tiles_across, tiles;  // Of one view.
  uint32_t* resized;        // [rows, height, width]
  float* luma_sums;         // [rows, tiles]
};

// The block's tile.
struct Place {
  __device__ explicit Place(const Views& views)
      : row(blockIdx.x / views.tiles),
        top(blockIdx.x % views.tiles / views.tiles_across * tile),
        left(blockIdx.x % views.tiles % views.tiles_across * tile),
        height(std::min(int{tile}, views.height - top)),
        width(std::min(int{tile}, views.width - left)) {}

  int64_t row;
  int top, left, height, width;
};

template <class Taps>
struct ResizeShared {
  Taps rows[tile], columns[tile];
  float sums[block_warps];
};
static_assert(sizeof(ResizeShared<CubicTaps>) == sizeof(ResizeShared<LinearTaps>));

__device__ __forceinline__ uint32_t resize_pixel(const uint8_t* source, int row_bytes, const LinearTaps& rows,
                                                 const LinearTaps& columns) {
  Rgb sum{};
  for (int x = columns.first; x < columns.end; ++x) {
    Rgb column{};
    const uint8_t* tap = source + int64_t{rows.first} * row_bytes + 3 * x;
    for (int y = rows.first; y < rows.end; ++y, tap += row_bytes) {
      column.add(rows.weight(y), {widen(tap[0]), widen(tap[1]), widen(tap[2])});
    }
    sum.add(columns.weight(x), column);
  }
  return pack(sum);
}

__device__ __forceinline__ Rgb round_halves_up(const Rgb& p) {
  return {clamp(floorf(p.r + 0.5F), 255), clamp(floorf(p.g + 0.5F), 255), clamp(floorf(p.b + 0.5F), 255)};
}

template <class Taps>
__device__ __forceinline__ uint32_t resize_pixel_as_pillow(const uint8_t* source, int row_bytes, const Taps& rows,
                                                           const Taps& columns) {
  Rgb sum{};
  for (int y = rows.first; y < rows.end; ++y) {
    Rgb row{};
    const uint8_t* tap = source + int64_t{y} * row_bytes + 3 * columns.first;
    for (int x = columns.first; x < columns.end; ++x, tap += 3) {
      row.add(columns.weight(x), {widen(tap[0]), widen(tap[1]), widen(tap[2])});
    }
    sum.add(rows.weight(y), round_halves_up(row));
  }
  return pack(round_halves_up(sum));
}

template <class Taps, bool as_pillow>
__device__ __forceinline__ void resize_tile(const Views& views, const Place& place, const ViewPlan& plan,
                                            const uint8_t* source) {
  auto& shared = *shared_memory<ResizeShared<Taps>>();
  const int lane = threadIdx.x % warp_lanes, warp = threadIdx.x / warp_lanes;
  // Taps past the edge of the view are never read.
  if (warp == 0) shared.rows[lane] = Taps(plan.y, views.height, place.top + lane);
  if (warp == 1) {
    const int x = place.left + lane;
    shared.columns[lane] = Taps(plan.x, views.width, plan.mirrored != 0 ? views.width - 1 - x : x);
  }
  __syncthreads();

  const int contrast = plan.contrast_step();
  float luma = 0;
  for (int y = warp; y < place.height && lane < place.width; y += block_warps) {
    uint32_t word;
    if constexpr (as_pillow) {
      word = resize_pixel_as_pillow(source, plan.row_bytes, shared.rows[y], shared.columns[lane]);
    } else {
      word = resize_pixel(source, plan.row_bytes, shared.rows[y], shared.columns[lane]);
    }
    views.resized[(place.row * views.height + place.top + y) * views.width + place.left + lane] = word;
    if (contrast >= 0) luma += recolor(unpack(word), plan, contrast, 0).luma();
  }
  if (contrast < 0) return;
  luma = block_sum(luma, shared.sums);
  if (threadIdx.x == 0) views.luma_sums[blockIdx.x] = luma;
}

// Fuses crop, resize, mirror and the tile's sum of the luma that the contrast step will meet. Neighbouring
// threads read overlapping bytes, so each line of the source comes from memory once and then from L1.
__global__ void __launch_bounds__(block_threads) resize_tiles(Views views, const uint8_t* __restrict__ pixels) {
  const Place place(views);
  const ViewPlan& plan = views.plans[place.row];
  if (plan.blank()) return;
  switch (plan.filter) {
    case ResizeFilter::fast: return resize_tile<LinearTaps, false>(views, place, plan, pixels + plan.offset);
    case ResizeFilter::bilinear: return resize_tile<LinearTaps, true>(views, place, plan, pixels + plan.offset);
    case ResizeFilter::bicubic: return resize_tile<CubicTaps, true>(views, place, plan, pixels + plan.offset);
  }
}

struct FinishShared {
  alignas(16) uint8_t finished[tile][3 * tile];
  uint32_t colored[padded_tile][padded_tile];
  Rgb blurred_down[tile][padded_tile];  // A stride of three words meets no bank twice.
  float sums[block_warps];

  __device__ void finish(int y, int x, uint32_t word) {
    for (int c = 0; c < 3; ++c) finished[y][3 * x + c] = word >> 8 * c;
  }
};

// `at(t)` is the pixel t places from the centre.
template <class Weights, class At>
__device__ __forceinline__ Rgb blur_pixel(const Weights& weights, int radius, At at) {
  Rgb sum{};
  sum.add(weights[0], at(0));
#pragma unroll
  for (int t = 1; t <= max_radius; ++t) {
    if (t > radius) break;
    const Rgb before = at(-t), after = at(t);
    sum.add(weights[t], {before.r + after.r, before.g + after.g, before.b + after.b});
  }
  return sum;
}

// Colours the tile and a border of `radius` around it, then blurs down the columns and along the rows.
__device__ __forceinline__ void color_and_blur(const Views& views, const Place& place, const ViewPlan& plan,
                                               float mean_luma, FinishShared& shared) {
  const uint32_t* resized = views.resized + place.row * views.height * views.width;
  const int radius = plan.blur_radius(), across = place.width + 2 * radius;
  for (int i = threadIdx.x; i < (place.height + 2 * radius) * across; i += block_threads) {
    const int y = i / across, x = i % across;
    const int64_t from_y = reflect(place.top + y - radius, views.height);
    const uint32_t word = resized[from_y * views.width + reflect(place.left + x - radius, views.width)];
    const uint32_t colored = pack(recolor(unpack(word), plan, plan.color_steps, mean_luma));
    if (radius == 0) {
      shared.finish(y, x, colored);
    } else {
      shared.colored[y][x] = colored;
    }
  }
  if (radius == 0) return;
  __syncthreads();

  const auto weights = blur_weights(plan);
  for (int i = threadIdx.x; i < place.height * across; i += block_threads) {
    const int y = i / across, x = i % across;
    shared.blurred_down[y][x] =
        blur_pixel(weights, radius, [&](int t) { return unpack(shared.colored[y + radius + t][x]); });
  }
  __syncthreads();

  const int x = threadIdx.x % warp_lanes;
  for (int y = threadIdx.x / warp_lanes; y < place.height && x < place.width; y += block_warps) {
    shared.finish(y, x,
                  pack(blur_pixel(weights, radius, [&](int t) { return shared.blurred_down[y][x + radius + t]; })));
  }
}

template <class Piece>
__device__ __forceinline__ void write_tile(const Views& views, const Place& place, const FinishShared& shared,
                                           bool blank, uint8_t* out) {
  constexpr int pieces = 3 * tile / sizeof(Piece);  // In a row of a whole tile.
  for (int i = threadIdx.x; i < place.height * pieces; i += block_threads) {
    const int y = i / pieces, byte = i % pieces * sizeof(Piece);
    if (byte >= 3 * place.width) continue;
    const int64_t pixel = (place.row * views.height + place.top + y) * views.width + place.left;
    *reinterpret_cast<Piece*>(out + 3 * pixel + byte) =
        blank ? Piece{} : *reinterpret_cast<const Piece*>(&shared.finished[y][byte]);
  }
}

// Fuses every colour step and both passes of the blur, in shared memory. Writes 16 bytes at a time if it can.
__global__ void __launch_bounds__(block_threads) finish_tiles(Views views, uint8_t* out) {
  const Place place(views);
  const ViewPlan& plan = views.plans[place.row];
  auto& shared = *shared_memory<FinishShared>();
  if (!plan.blank()) {
    float luma = 0;
    if (plan.contrast_step() >= 0) {
      for (int i = threadIdx.x; i < views.tiles; i += block_threads)
        luma += views.luma_sums[place.row * views.tiles + i];
      luma = block_sum(luma, shared.sums);
    }
    color_and_blur(views, place, plan, luma / (static_cast<float>(views.height) * views.width), shared);
    __syncthreads();
  }
  if (views.width % 16 == 0) {
    write_tile<uint4>(views, place, shared, plan.blank(), out);
  } else {
    write_tile<uint8_t>(views, place, shared, plan.blank(), out);
  }
}

struct LevelsShared {
  int32_t tables[3 * 256];  // For each channel, its histogram and then its new levels.
};

// Fuses solarising and equalising, in place. Equalising needs the whole view's histogram, so a block takes a view.
// Bound by shared memory's atomics, which add integers and so give the same counts in any order.
__global__ void __launch_bounds__(block_threads) map_levels(Views views, uint8_t* out) {
  const ViewPlan& plan = views.plans[blockIdx.x];
  if (!plan.maps_levels()) return;
  const int pixels = views.height * views.width;
  uint8_t* view = out + int64_t{3} * pixels * blockIdx.x;
  int32_t* tables = shared_memory<LevelsShared>()->tables;
  const auto entry = [&](int i) { return tables + i % 3 * 256 + plan.solarize(view[i]); };
  for (int i = threadIdx.x; i < 3 * 256; i += block_threads) tables[i] = plan.equalized != 0 ? 0 : i % 256;
  __syncthreads();
  if (plan.equalized != 0) {
    for (int i = threadIdx.x; i < 3 * pixels; i += block_threads) atomicAdd(entry(i), 1);
    __syncthreads();
    if (threadIdx.x < 3) make_equalizing_table(tables + 256 * threadIdx.x, pixels);
    __syncthreads();
  }
  for (int i = threadIdx.x; i < 3 * pixels; i += block_threads) view[i] = static_cast<uint8_t>(*entry(i));
}

int64_t tiles_of(const op::RenderViews& op) { return ceil_div(op.height, tile) * ceil_div(op.width, tile); }

}  // namespace

size_t scratch_bytes(const op::RenderViews& op, const DeviceTraits& /*device*/) {
  return op.rows * (op.height * op.width * sizeof(uint32_t) + tiles_of(op) * sizeof(float));
}

void run(const op::RenderViews& op, const Launch& launch) {
  auto* resized = static_cast<uint32_t*>(launch.scratch);
  const Views views{.plans = op.plans.as<ViewPlan>(),
                    .height = static_cast<int>(op.height),
                    .width = static_cast<int>(op.width),
                    .tiles_across = static_cast<int>(ceil_div(op.width, tile)),
                    .tiles = static_cast<int>(tiles_of(op)),
                    .resized = resized,
                    .luma_sums = reinterpret_cast<float*>(resized + op.rows * op.height * op.width)};
  const dim3 blocks(op.rows * views.tiles);
  launch_kernel(resize_tiles, {.blocks = blocks, .shared_bytes = sizeof(ResizeShared<LinearTaps>)}, launch, views,
                op.pixels.as<uint8_t>());
  launch_kernel(finish_tiles, {.blocks = blocks, .shared_bytes = sizeof(FinishShared)}, launch, views,
                op.views.as<uint8_t>());
  launch_kernel(map_levels, {.blocks = dim3(op.rows), .shared_bytes = sizeof(LevelsShared)}, launch, views,
                op.views.as<uint8_t>());
}

}  // namespace tacit::cuda
