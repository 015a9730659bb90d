// Ops whose output element depends on one element of each input. All are bound by memory.
#include "kernels/cuda/packs.cuh"
#include "kernels/ops/gpu_fusions.h"
#include "kernels/ops/image.h"
#include "kernels/ops/plain.h"

namespace tacit::cuda {
namespace {

Grid thread_per_pack(int64_t count) { return thread_per_item(ceil_div(count, pack_size)); }

// This thread's pack of a flat tensor. One past the end has no valid element, so `load_pack` and `store_pack` skip it.
__device__ __forceinline__ Place own_pack(int64_t count) { return place_in_row(0, count, thread_number() * pack_size); }

__global__ void fill(int64_t count, float value, Out y) {
  store_pack(y, own_pack(count), {{value, value, value, value, value, value, value, value}});
}

__global__ void cast(op::Cast op) {
  const Place place = own_pack(op.count);
  store_pack(op.y, place, load_pack(op.x, place));
}

// Each cast has a run of whole blocks.
struct CastTable {
  op::Cast casts[op::Casts::most];
  unsigned end_blocks[op::Casts::most];
};

__global__ void cast_several(CastTable table) {
  int which = 0;
  unsigned first_block = 0;
  while (blockIdx.x >= table.end_blocks[which]) first_block = table.end_blocks[which++];
  const op::Cast op = table.casts[which];
  const Place place = place_in_row(0, op.count, (thread_number() - int64_t{first_block} * block_threads) * pack_size);
  store_pack(op.y, place, load_pack(op.x, place));
}

__device__ float apply(op::Unary::Kind kind, float x, float scale, float shift) {
  using Kind = op::Unary::Kind;
  switch (kind) {
    case Kind::affine: return fmaf(scale, x, shift);
    case Kind::exp: return expf(x);
    case Kind::log: return logf(x);
    case Kind::sqrt: return sqrtf(x);
    case Kind::tanh: return tanhf(x);
    case Kind::relu: break;
  }
  return relu(x);
}

__global__ void unary(op::Unary op, float scale, float shift) {
  const int64_t i = thread_number();
  if (i >= op.count) return;
  op.y.as<float>()[i] = apply(op.kind, op.x.as<float>()[i], scale, shift);
}

__device__ __forceinline__ Float8 apply(op::Binary::Kind kind, const Float8& a, const Float8& b) {
  const auto each = [&](auto combine) {
    Float8 y;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) y[i] = combine(a[i], b[i]);
    return y;
  };
  using Kind = op::Binary::Kind;
  switch (kind) {
    case Kind::add: return each(Add{});
    case Kind::subtract: return each([](float u, float v) { return u - v; });
    case Kind::multiply: return each([](float u, float v) { return u * v; });
    case Kind::divide: return each([](float u, float v) { return u / v; });
    case Kind::greater: return each([](float u, float v) { return u > v ? 1.F : 0.F; });
    case Kind::equal: break;
  }
  return each([](float u, float v) { return u == v ? 1.F : 0.F; });
}

template <class Access>
__global__ void binary(op::Binary op) {
  const Place place = own_pack(op.count);
  if (place.index >= op.count) return;
  const auto a = Access::load(op.a, place), b = Access::load(op.b, place);
  Access::store(op.y, place, apply(op.kind, Access::widen(a), Access::widen(b)));
}

__global__ void broadcast(op::Broadcast op) {
  const int64_t i = thread_number();
  if (i >= op.outer * op.length * op.inner) return;
  op.y.as<float>()[i] = op.x.as<float>()[i / (op.length * op.inner) * op.inner + i % op.inner];
}

struct PerColour {
  float red, green, blue;
  // Selects, where indexing an array would put it in local memory.
  __device__ float operator[](int colour) const { return colour == 0 ? red : colour == 1 ? green : blue; }
};

PerColour per_colour(const std::array<double, 3>& values) {
  return {static_cast<float>(values[0]), static_cast<float>(values[1]), static_cast<float>(values[2])};
}

// Packs run across pixels, so a pack may start at any colour.
__global__ void standardize(int64_t count, PerColour scale, PerColour shift, In x, Out y) {
  const Place place = own_pack(count);
  const uint64_t bytes = is_whole(place) ? load_bytes<true>(x, place) : load_bytes<false>(x, place);
  const int first_colour = static_cast<int>(place.index % 3);
  Float8 v;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    const int colour = (first_colour + i % 3) % 3;
    v[i] = fmaf(static_cast<float>(byte_of(bytes, i)), scale[colour], shift[colour]);
  }
  store_pack(y, place, v);
}

// Scales, shifts and narrows in one pass, bound by memory. A pack may start at any channel.
__global__ void standardize_bands(op::StandardizeBands op) {
  const Place place = own_pack(op.pixels * op.channels);
  const int channels = static_cast<int>(op.channels);
  const float *scale = op.affine.as<float>(), *shift = scale + channels;
  int64_t pixel = place.index / channels;
  int c = static_cast<int>(place.index - pixel * channels);
  Float8 v{};
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    if (i < place.valid) v[i] = fmaf(op.x.as<float>()[op.bands == 1 ? pixel : place.index + i], scale[c], shift[c]);
    if (++c == channels) c = 0, ++pixel;
  }
  store_pack(op.y, place, v);
}

}  // namespace

void run(const op::Fill& op, const Launch& launch) {
  launch_kernel(fill, thread_per_pack(op.count), launch, op.count, static_cast<float>(op.value), op.y);
}

void run(const op::Cast& op, const Launch& launch) { launch_kernel(cast, thread_per_pack(op.count), launch, op); }

void run(const op::Casts& op, const Launch& launch) {
  CastTable table{};
  unsigned blocks = 0;
  for (size_t i = 0; i < op.casts.size(); ++i) {
    table.casts[i] = op.casts[i];
    blocks += thread_per_pack(op.casts[i].count).blocks.x;
    table.end_blocks[i] = blocks;
  }
  launch_kernel(cast_several, {.blocks = dim3(blocks)}, launch, table);
}

void run(const op::Unary& op, const Launch& launch) {
  launch_kernel(unary, thread_per_item(op.count), launch, op, static_cast<float>(op.scale),
                static_cast<float>(op.shift));
}

void run(const op::Binary& op, const Launch& launch) {
  with_access(op.y.dtype, op.count,
              [&](auto access) { launch_kernel(binary<decltype(access)>, thread_per_pack(op.count), launch, op); });
}

void run(const op::Broadcast& op, const Launch& launch) {
  launch_kernel(broadcast, thread_per_item(op.outer * op.length * op.inner), launch, op);
}

void run(const op::Standardize& op, const Launch& launch) {
  const int64_t count = 3 * op.pixels;
  launch_kernel(standardize, thread_per_pack(count), launch, count, per_colour(op.scale), per_colour(op.shift), op.x,
                op.y);
}

void run(const op::StandardizeBands& op, const Launch& launch) {
  launch_kernel(standardize_bands, thread_per_pack(op.pixels * op.channels), launch, op);
}

}  // namespace tacit::cuda
