// Enlarging fused with concatenation, bilinear lookup, and the dense geodesic loss. All are bound by memory.
#include "kernels/cuda/packs.cuh"
#include "kernels/ops/dense.h"
#include "kernels/ops/plain.h"

namespace tacit::cuda {
namespace {

// ---- Enlarging. A thread serves one pack of channels, of x or of skip, in a block of 2 x 2 fine pixels. ----

TACIT_HOST_DEVICE int64_t packs_in_pixel(const op::Upsampling& size) {
  return ceil_div(size.channels, pack_size) + ceil_div(size.skip_channels, pack_size);
}

TACIT_HOST_DEVICE int64_t thread_count(const op::Upsampling& size) {
  return size.batch * size.height * size.width * packs_in_pixel(size);
}

class Block {
 public:
  __device__ explicit Block(const op::Upsampling& size) : size_(size), coarse_(thread_number() / packs_in_pixel(size)) {
    const int64_t pack = thread_number() % packs_in_pixel(size), own_packs = ceil_div(size.channels, pack_size);
    enlarged_ = pack < own_packs;
    column_ = (enlarged_ ? pack : pack - own_packs) * pack_size;
    upper_left_ = 4 * coarse_ - 2 * (coarse_ % size.width);
  }

  __device__ bool enlarged() const { return enlarged_; }
  __device__ Place in_x() const { return place_in_row(coarse_, size_.channels, column_); }
  __device__ Place in_skip(int corner) const { return place_in_row(fine(corner), size_.skip_channels, column_); }
  __device__ Place in_y(int corner) const {
    const int64_t start = fine(corner) * (size_.channels + size_.skip_channels) + column_;
    return enlarged_ ? Place{start, in_x().valid} : Place{start + size_.channels, in_skip(corner).valid};
  }

 private:
  __device__ int64_t fine(int corner) const { return upper_left_ + corner / 2 * 2 * size_.width + corner % 2; }

  op::Upsampling size_;
  int64_t coarse_, upper_left_, column_;
  bool enlarged_;
};

__global__ void upsample_concat(op::UpsampleConcat op) {
  if (thread_number() >= thread_count(op.size)) return;
  const Block block(op.size);
  Float8 packs[4];
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    if (block.enlarged()) {
      packs[corner] = corner == 0 ? load_pack(op.x, block.in_x()) : packs[0];
    } else {
      packs[corner] = load_pack(op.skip, block.in_skip(corner));
    }
  }
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) store_pack(op.y, block.in_y(corner), packs[corner]);
}

__global__ void upsample_concat_gradient(op::UpsampleConcatGrad op) {
  if (thread_number() >= thread_count(op.size)) return;
  const Block block(op.size);
  Float8 packs[4], sum{};
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) packs[corner] = load_pack(op.dy, block.in_y(corner));
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    sum += packs[corner];
    if (!block.enlarged()) store_pack(op.dskip, block.in_skip(corner), packs[corner]);
  }
  if (block.enlarged()) store_pack(op.dx, block.in_x(), sum);
}

// ---- Bilinear lookup ----

// A thread for each pack of each point.
__global__ void bilinear(op::Bilinear op) {
  const int64_t channels = op.size.channels, packs = ceil_div(channels, pack_size);
  const int64_t point = thread_number() / packs, column = thread_number() % packs * pack_size;
  if (point >= op.size.batch * op.size.points) return;
  const op::Lookup::Taps taps = op.size.taps(op.points.as<float>(), point);
  Float8 sum{};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    Float8 tap = load_pack(op.maps, place_in_row(taps.pixel[i], channels, column));
    tap *= taps.weight[i];
    sum += tap;
  }
  store_pack(op.y, place_in_row(point, channels, column), sum);
}

// Any points may meet in a pixel, so the gradient is scattered with atomics. They add 64-bit fixed point, as integers
// give the same sum in any order. Its unit leaves room for all of a map's points at the largest |dy|.
struct FixedSums {
  unsigned searchers;  // The blocks of `prepare_sums`: at most block_threads.
  float* largest;      // [searchers]
  int64_t* sums;       // As dmaps.

  struct Format {
    bool finite;
    int fraction_bits;
  };
  // The whole block takes part.
  __device__ Format format(int64_t points) const {
    float bound = 0;
    if (threadIdx.x < searchers) bound = largest[threadIdx.x];
    bound = block_reduce(bound, shared_memory<float>(), Larger{});
    if (bound == INFINITY) return {false, 0};
    int value_bits = 0, count_bits = 0;
    frexpf(bound, &value_bits);
    frexpf(static_cast<float>(points), &count_bits);
    return {true, 62 - value_bits - count_bits};
  }
};

TACIT_HOST_DEVICE int64_t map_elements(const op::Lookup& size) {
  return size.batch * size.height * size.width * size.channels;
}

TACIT_HOST_DEVICE int64_t point_elements(const op::Lookup& size) { return size.batch * size.points * size.channels; }

// Fuses clearing the sums with the search for the largest |dy|, in which a NaN counts as infinite.
__global__ void prepare_sums(op::BilinearGrad op, FixedSums fixed) {
  const int64_t threads = int64_t{gridDim.x} * block_threads;
  for (int64_t i = thread_number(); i < map_elements(op.size); i += threads) fixed.sums[i] = 0;
  float largest = 0;
  for_each_batched<8>(
      thread_number(), threads, point_elements(op.size), [&](int64_t i) { return op.dy.as<float>()[i]; },
      [&](int64_t /*i*/, float dy) { largest = fmaxf(largest, dy == dy ? fabsf(dy) : INFINITY); });
  largest = block_reduce(largest, shared_memory<float>(), Larger{});
  if (threadIdx.x == 0) fixed.largest[blockIdx.x] = largest;
}

// A thread for each element of dy. Most are 0, as hidden points have no loss.
__global__ void scatter_gradient(op::BilinearGrad op, FixedSums fixed) {
  const FixedSums::Format format = fixed.format(op.size.points);
  const int64_t i = thread_number(), channels = op.size.channels;
  if (i >= point_elements(op.size)) return;
  const float dy = ldexpf(op.dy.as<float>()[i], format.fraction_bits);
  if (dy == 0 || !format.finite) return;
  const op::Lookup::Taps taps = op.size.taps(op.points.as<float>(), i / channels);
#pragma unroll
  for (int tap = 0; tap < 4; ++tap) {
    const int64_t share = llrintf(dy * taps.weight[tap]);
    if (share != 0) add_atomically(fixed.sums + taps.pixel[tap] * channels + i % channels, share);
  }
}

__global__ void finish_sums(op::BilinearGrad op, FixedSums fixed) {
  const FixedSums::Format format = fixed.format(op.size.points);
  const int64_t i = thread_number();
  if (i >= map_elements(op.size)) return;
  op.dmaps.as<float>()[i] = format.finite ? ldexpf(static_cast<float>(fixed.sums[i]), -format.fraction_bits) : NAN;
}

// ---- The dense geodesic loss. The grid is [runs of pixels, images], with a thread for each pixel. ----

using Terms = op::GeodesicTerms;

struct Term {
  float weight = 0;  // 0 where there is no term.
  float z = 0;       // The softplus's argument.
  bool clamped = true;
};

struct PixelTerms {
  Term of[Terms::centres];
};

__device__ __forceinline__ int64_t own_pixel(const Terms& size) { return blockIdx.y * size.pixels + thread_number(); }

__device__ __forceinline__ Place centre_pack(const Terms& size, int centre, int64_t column) {
  return place_in_row(int64_t{blockIdx.y} * Terms::centres + centre, size.channels, column);
}

// Reads the pixel's features once for all four centres, and not at all on the background.
template <class Op>
__device__ __forceinline__ PixelTerms terms_of_own_pixel(const Op& op) {
  static_assert(Terms::centres == 4);
  if (thread_number() >= op.size.pixels) return {};
  const float4 quad = op.geodesics.template as<float4>()[own_pixel(op.size)];
  const float g[] = {quad.x, quad.y, quad.z, quad.w};
  if (!(g[0] > 0 || g[1] > 0 || g[2] > 0 || g[3] > 0)) return {};

  float products[Terms::centres] = {};
  for (int64_t column = 0; column < op.size.channels; column += pack_size) {
    const Float8 pixel = load_pack(op.features, place_in_row(own_pixel(op.size), op.size.channels, column));
#pragma unroll
    for (int k = 0; k < Terms::centres; ++k) {
      const Float8 centre = load_pack(op.centres, centre_pack(op.size, k, column));
#pragma unroll
      for (int i = 0; i < pack_size; ++i) products[k] = fmaf(pixel[i], centre[i], products[k]);
    }
  }
  constexpr float slope = Terms::slope, offset = Terms::offset, margin = Terms::margin;
  constexpr float near = Terms::near, near_weight = Terms::near_weight;
  PixelTerms terms;
#pragma unroll
  for (int k = 0; k < Terms::centres; ++k) {
    const float reach = 1 + offset - products[k];
    const bool clamped = reach > 1;
    if (g[k] > 0)
      terms.of[k] = {g[k] > near ? 1 : near_weight, slope * (g[k] - (clamped ? 1 : reach) - margin), clamped};
  }
  return terms;
}

__device__ __forceinline__ int64_t own_run() { return int64_t{blockIdx.y} * gridDim.x + blockIdx.x; }

// Fuses the distances, the terms and their sums. `partials` is [images, runs, 2].
__global__ void sum_terms(op::DenseGeodesic op, float* partials) {
  const PixelTerms terms = terms_of_own_pixel(op);
  float sum = 0, count = 0;
#pragma unroll
  for (const Term& term : terms.of) {
    if (term.weight == 0) continue;
    sum += term.weight * (relu(term.z) + log1pf(expf(-fabsf(term.z))));
    count += 1;
  }
  sum = block_sum(sum, shared_memory<float>());
  count = block_sum(count, shared_memory<float>());
  if (threadIdx.x < 2) partials[2 * own_run() + threadIdx.x] = threadIdx.x == 0 ? sum : count;
}

// Works the terms out again, and fuses both gradients. `partials` is [images, runs, centres, channels].
__global__ void term_gradients(op::DenseGeodesicGrad op, float* partials) {
  const int64_t channels = op.size.channels;
  const PixelTerms terms = terms_of_own_pixel(op);
  const float gain = static_cast<float>(Terms::slope) * op.dtotals.as<float>()[2 * blockIdx.y];
  float* slopes = shared_memory<float>();  // [threads, centres]
  float* own_slopes = slopes + threadIdx.x * Terms::centres;
#pragma unroll
  for (int k = 0; k < Terms::centres; ++k) {
    own_slopes[k] = terms.of[k].clamped ? 0.F : gain * terms.of[k].weight / (1 + expf(-terms.of[k].z));
  }
  if (thread_number() < op.size.pixels) {
    for (int64_t column = 0; column < channels; column += pack_size) {
      Float8 sum{};
#pragma unroll
      for (int k = 0; k < Terms::centres; ++k) {
        Float8 centre = load_pack(op.centres, centre_pack(op.size, k, column));
        centre *= own_slopes[k];
        sum += centre;
      }
      store_pack(op.dfeatures, place_in_row(own_pixel(op.size), channels, column), sum);
    }
  }
  __syncthreads();

  // Now a thread for each element of the centres. Pixels past the end have no slope.
  const float* features = op.features.as<float>() + (own_pixel(op.size) - threadIdx.x) * channels;
  for (int64_t i = threadIdx.x; i < Terms::centres * channels; i += block_threads) {
    const int64_t centre = i / channels, channel = i % channels;
    float sum = 0;
    for (int pixel = 0; pixel < block_threads; ++pixel) {
      const float slope = slopes[pixel * Terms::centres + centre];
      if (slope != 0) sum = fmaf(slope, features[pixel * channels + channel], sum);
    }
    partials[own_run() * Terms::centres * channels + i] = sum;
  }
}

int64_t runs_in_image(const Terms& size) { return ceil_div(size.pixels, block_threads); }

template <class Op>
void sum_over_runs(void (*kernel)(Op, float*), const Op& op, int64_t width, const Out& totals, const Launch& launch) {
  const int64_t runs = runs_in_image(op.size);
  const Grid grid{.blocks = dim3(runs, op.size.batch), .shared_bytes = block_threads * Terms::centres * sizeof(float)};
  launch_kernel(kernel, grid, launch, op, static_cast<float*>(launch.scratch));
  run(op::Reduce{op::Reduce::Kind::sum, op.size.batch, runs, width, {{launch.scratch, DType::f32}}, totals}, launch);
}

}  // namespace

void run(const op::UpsampleConcat& op, const Launch& launch) {
  launch_kernel(upsample_concat, thread_per_item(thread_count(op.size)), launch, op);
}

void run(const op::UpsampleConcatGrad& op, const Launch& launch) {
  launch_kernel(upsample_concat_gradient, thread_per_item(thread_count(op.size)), launch, op);
}

void run(const op::Bilinear& op, const Launch& launch) {
  const int64_t packs = op.size.batch * op.size.points * ceil_div(op.size.channels, pack_size);
  launch_kernel(bilinear, thread_per_item(packs), launch, op);
}

size_t scratch_bytes(const op::BilinearGrad& op, const DeviceTraits& /*device*/) {
  return block_threads * sizeof(float) + map_elements(op.size) * sizeof(int64_t);
}

void run(const op::BilinearGrad& op, const Launch& launch) {
  const int64_t elements = std::max(map_elements(op.size), point_elements(op.size));
  const auto searchers =
      static_cast<unsigned>(std::min<int64_t>(ceil_div(elements, 16 * block_threads), block_threads));
  auto* largest = static_cast<float*>(launch.scratch);
  const FixedSums fixed{searchers, largest, reinterpret_cast<int64_t*>(largest + block_threads)};
  const auto over = [&](void (*kernel)(op::BilinearGrad, FixedSums), int64_t items) {
    Grid grid = thread_per_item(items);
    grid.shared_bytes = block_reduce_bytes;
    launch_kernel(kernel, grid, launch, op, fixed);
  };
  over(prepare_sums, int64_t{searchers} * block_threads);
  over(scatter_gradient, point_elements(op.size));
  over(finish_sums, map_elements(op.size));
}

size_t scratch_bytes(const op::DenseGeodesic& op, const DeviceTraits& /*device*/) {
  return op.size.batch * runs_in_image(op.size) * 2 * sizeof(float);
}

void run(const op::DenseGeodesic& op, const Launch& launch) { sum_over_runs(sum_terms, op, 2, op.totals, launch); }

size_t scratch_bytes(const op::DenseGeodesicGrad& op, const DeviceTraits& /*device*/) {
  return op.size.batch * runs_in_image(op.size) * Terms::centres * op.size.channels * sizeof(float);
}

void run(const op::DenseGeodesicGrad& op, const Launch& launch) {
  sum_over_runs(term_gradients, op, Terms::centres * op.size.channels, op.dcentres, launch);
}

}  // namespace tacit::cuda
