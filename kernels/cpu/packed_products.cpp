#include "kernels/cpu/packed_products.h"

#include <cstring>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/grid.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/threads.h"

namespace tacit::cpu {
namespace {

template <class Product>
size_t carry_out(const Product& product, void* scratch) {
  if (scratch) product.run(scratch);
  return product.scratch_bytes();
}

// y = x w, with the weights packed into the scratch first.
size_t with_weights(const Multiplier& multiplier, const Matrix& x, const Factor& w, int64_t outputs, const Result& y,
                    void* memory) {
  Scratch scratch(memory);
  Word* packed = scratch.take<Word>(packed_words(multiplier, x.columns, outputs));
  if (memory) pack_weights(multiplier, w, x.columns, outputs, packed);
  return scratch.bytes() + carry_out(LayerProduct{multiplier, x, packed, outputs, y}, scratch.take<std::byte>(0));
}

Matrix windows_of(const In& x, const op::Window& w) {
  return Matrix::of(
      x.data, x.dtype,
      {w.batch, w.channels, w.stride, {w.height, w.out_height, w.size, w.pad}, {w.width, w.out_width, w.size, w.pad}});
}

// With a stride s, the pixels of dx fall into s x s phases. Each is a convolution of dy with taps of its own.
struct Phase {
  Patches::Axis windows;  // Onto dy.
  int64_t pixel;          // The first of dx.
  int64_t last_tap;       // Of the weights. It meets the first pixel of a window.

  Phase(const op::Window& w, int64_t pixels, int64_t outputs, int64_t phase) : pixel(phase) {
    const int64_t first_tap = (phase + w.pad) % w.stride, taps = ceil_div(w.size - first_tap, w.stride);
    windows = {outputs, ceil_div(pixels - phase, w.stride), taps, taps - 1 - (phase + w.pad) / w.stride};
    last_tap = first_tap + (taps - 1) * w.stride;
  }
};

// [filters, size, size, channels] -> [taps down, taps across, filters, channels]
void gather_taps(const op::ConvDataGrad& op, const Phase& down, const Phase& across, std::byte* to) {
  const op::Window& w = op.window;
  const auto line = static_cast<int64_t>(w.channels * size_of(op.w.dtype));
  parallel_rows(down.windows.taps * across.windows.taps * op.filters, w.channels, [&](int64_t row) {
    const int64_t tap = row / op.filters, filter = row % op.filters;
    const int64_t i = down.last_tap - tap / across.windows.taps * w.stride;
    const int64_t j = across.last_tap - tap % across.windows.taps * w.stride;
    std::memcpy(to + row * line, op.w.as<std::byte>() + ((filter * w.size + i) * w.size + j) * line, line);
  });
}

size_t run_phase(const op::ConvDataGrad& op, const Multiplier& multiplier, const Phase& down, const Phase& across,
                 void* memory) {
  const op::Window& w = op.window;
  const DType dtype = op.dy.dtype;
  const Matrix dy = Matrix::of(op.dy.data, dtype, {w.batch, op.filters, 1, down.windows, across.windows});
  if (dy.rows == 0 || dy.columns == 0) return 0;
  Scratch scratch(memory);
  Factor taps{op.w.data, dtype, w.channels};
  Result dx{op.dx.data, dtype, w.stride * w.channels};
  if (w.size > 1) {
    auto* gathered = scratch.take<std::byte>(dy.columns * w.channels * static_cast<int64_t>(size_of(dtype)));
    if (memory) gather_taps(op, down, across, gathered);
    taps.data = gathered;
  }
  if (w.stride > 1) {
    dx.lattice = {down.windows.windows, across.windows.windows, w.stride * w.width * w.channels,
                  w.height * w.width * w.channels};
    if (memory) dx.y = op.dx.as<std::byte>() + (down.pixel * w.width + across.pixel) * w.channels * size_of(dtype);
  }
  return scratch.bytes() + with_weights(multiplier, dy, taps, w.channels, dx, scratch.take<std::byte>(0));
}

}  // namespace

size_t by_multiplier(const op::PackWeights& op, const Multiplier& multiplier, void* scratch) {
  const Factor w{op.w.data, op.w.dtype, op.transposed ? op.inputs : op.outputs, op.transposed};
  if (scratch) pack_weights(multiplier, w, op.inputs, op.outputs, op.packed.as<Word>());
  return 0;
}

size_t by_multiplier(const op::PackedLinear& op, const Multiplier& multiplier, void* scratch) {
  const Result y{.y = op.y.data,
                 .dtype = op.y.dtype,
                 .stride = op.outputs,
                 .bias = op.bias.as<float>(),
                 .gelu = op.gelu,
                 .product = op.product.data};
  const Matrix x{op.x.data, op.x.dtype, op.rows, op.inputs};
  return carry_out(LayerProduct{multiplier, x, op.packed.as<Word>(), op.outputs, y}, scratch);
}

size_t by_multiplier(const op::Matmul& op, const Multiplier& multiplier, void* scratch) {
  const DType dtype = op.a.dtype;
  if (op.transpose_a) {
    const Matrix a{op.a.data, dtype, op.k, op.m}, b{op.b.data, dtype, op.k, op.n};
    return carry_out(OuterProducts{multiplier, a, b, op.y.as<float>()}, scratch);
  }
  const Factor b{op.b.data, dtype, op.transpose_b ? op.k : op.n, op.transpose_b};
  return with_weights(multiplier, {op.a.data, dtype, op.m, op.k}, b, op.n, {op.y.data, op.y.dtype, op.n}, scratch);
}

size_t by_multiplier(const op::Conv& op, const Multiplier& multiplier, void* scratch) {
  const Matrix x = windows_of(op.x, op.window);
  return with_weights(multiplier, x, {op.w.data, op.w.dtype, x.columns, true}, op.filters,
                      {op.y.data, op.y.dtype, op.filters}, scratch);
}

// Each segment is a product of its own.
size_t by_multiplier(const op::ConvMoments& op, const Multiplier& multiplier, void* memory) {
  const op::Conv& conv = op.conv;
  op::Window w = conv.window;
  w.batch /= op.segments.count;
  Scratch scratch(memory);
  LayerProduct product{
      multiplier, windows_of(conv.x, w), nullptr, conv.filters, {conv.y.data, conv.y.dtype, conv.filters}, nullptr};
  const int64_t inputs = product.x.columns;
  Word* packed = scratch.take<Word>(packed_words(multiplier, inputs, conv.filters));
  if (memory) pack_weights(multiplier, {conv.w.data, conv.w.dtype, inputs, true}, inputs, conv.filters, packed);
  product.weights = packed;
  for (int64_t segment = 0; memory && segment < op.segments.count; ++segment) {
    product.x.data =
        conv.x.as<std::byte>() + segment * w.batch * w.height * w.width * w.channels * size_of(conv.x.dtype);
    product.y.y = conv.y.as<std::byte>() + segment * product.x.rows * conv.filters * size_of(conv.y.dtype);
    product.moments = op.moments.as<float>() + segment * 2 * conv.filters;
    product.run(scratch.take<std::byte>(0));
  }
  return scratch.bytes() + product.scratch_bytes();
}

size_t by_multiplier(const op::ConvDataGrad& op, const Multiplier& multiplier, void* scratch) {
  const op::Window& w = op.window;
  if (scratch && w.size < w.stride) {  // Some phases have no tap.
    cpu::run(op::Fill{w.batch * w.height * w.width * w.channels, 0, op.dx}, nullptr);
  }
  size_t bytes = 0;
  for (int64_t y = 0; y < w.stride; ++y) {
    for (int64_t x = 0; x < w.stride; ++x) {
      const Phase down(w, w.height, w.out_height, y), across(w, w.width, w.out_width, x);
      bytes = std::max(bytes, run_phase(op, multiplier, down, across, scratch));
    }
  }
  return bytes;
}

size_t by_multiplier(const op::ConvWeightGrad& op, const Multiplier& multiplier, void* scratch) {
  const Matrix x = windows_of(op.x, op.window), dy{op.dy.data, op.dy.dtype, x.rows, op.filters};
  return carry_out(OuterProducts{multiplier, dy, x, op.dw.as<float>()}, scratch);
}

}  // namespace tacit::cpu
