#include <algorithm>

#include "engine/ops.h"

namespace tacit {
namespace {

void require_images(std::string_view name, const Tensor& x) {
  require(x.rank() == 4 && is_floating(x.dtype()), name, "floating-point images, [N, H, W, C]", {x});
}

op::Window window_over(std::string_view name, const Tensor& x, int64_t size, int64_t stride, bool padded = true) {
  require_images(name, x);
  require(size >= 1 && stride >= 1, name, "a size and a stride of at least 1", {x});
  require(padded || size <= std::min(x.size(1), x.size(2)), name, "images that hold a window", {x});
  const int64_t pad = padded ? size / 2 : 0;
  const auto steps = [&](int64_t side) { return (side + 2 * pad - size) / stride + 1; };
  return {x.size(0), x.size(1), x.size(2), x.size(3), size, stride, pad, steps(x.size(1)), steps(x.size(2))};
}

// A window has one `pad` for top and left. Where the two differ, `x` is given the rest as zeros of its own.
op::Window same_window_over(Tensor& x, int64_t size, int64_t stride) {
  const int64_t out_height = ceil_div(x.size(1), stride), out_width = ceil_div(x.size(2), stride);
  const auto before = [&](int64_t in, int64_t out) { return std::max<int64_t>(0, (out - 1) * stride + size - in) / 2; };
  const int64_t top = before(x.size(1), out_height), left = before(x.size(2), out_width);
  if (top != left) {
    const int axis = top > left ? 1 : 2;
    Shape strip = x.shape();
    strip[axis] = std::abs(top - left);
    x = concat(full(x.graph(), strip, 0, x.dtype()), x, axis);
  }
  return {x.size(0), x.size(1), x.size(2), x.size(3), size, stride, std::min(top, left), out_height, out_width};
}

Tensor standardize_bands(const Tensor& levels, const PixelStatistics& statistics, DType dtype) {
  const int64_t channels = std::ssize(statistics.mean);
  require(levels.rank() > 0 && (levels.size(-1) == channels || levels.size(-1) == 1) && !levels.needs_gradient(),
          "standardize", "fixed levels of one band, or of one for each mean", {levels});
  std::vector<double> affine(2 * channels);
  for (int64_t c = 0; c < channels; ++c) {
    affine[c] = 1 / statistics.deviation[c];
    affine[channels + c] = -statistics.mean[c] / statistics.deviation[c];
  }
  Graph& graph = levels.graph();
  Shape shape = levels.shape();
  const int64_t bands = shape.back();
  shape.back() = channels;
  const Tensor table = graph.constant(Array::of({2, channels}, affine)), y = graph.make(dtype, shape);
  graph.emit(op::StandardizeBands{levels.count() / bands, bands, channels, levels, table, y});
  return y;
}

}  // namespace

Tensor standardize(const Tensor& pixels, const PixelStatistics& statistics, DType dtype) {
  if (pixels.dtype() == DType::f32) return standardize_bands(pixels, statistics, dtype);
  require(pixels.dtype() == DType::u8 && pixels.rank() > 0 && pixels.size(-1) == 3 && statistics.mean.size() == 3,
          "standardize", "8-bit RGB", {pixels});
  Tensor y = pixels.graph().make(dtype, pixels.shape());
  op::Standardize op{.pixels = pixels.count() / 3, .x = pixels, .y = y};
  for (int c = 0; c < 3; ++c) {
    op.scale[c] = 1 / (255 * statistics.deviation[c]);
    op.shift[c] = -statistics.mean[c] / statistics.deviation[c];
  }
  pixels.graph().emit(op);
  return y;
}

Tensor conv2d(const Tensor& x, const Tensor& filters, int stride, Padding padding) {
  require_images("conv2d", x);
  require(filters.rank() == 4 && filters.size(1) == filters.size(2) && filters.size(3) == x.size(3) &&
              filters.dtype() == x.dtype(),
          "conv2d", "filters [out, size, size, in] with the images' channels and type", {x, filters});
  Tensor images = x;  // SAME padding may widen them.
  op::Window window = window_over("conv2d", images, filters.size(1), stride);
  if (padding == Padding::same) window = same_window_over(images, filters.size(1), stride);
  if (padding == Padding::none) window = window_over("conv2d", images, filters.size(1), stride, false);
  const int64_t count = filters.size(0);
  const Tensor y = images.graph().make(images.dtype(), {window.batch, window.out_height, window.out_width, count});
  images.graph().emit(op::Conv{window, count, images, filters, y});

  return images.graph().differentiable(y, {images, filters}, [=](const Tensor& dy) {
    const Tensor dx = images.like(), dw = images.graph().make(DType::f32, filters.shape());
    // The filters' gradient comes first, so that the images are free before dx needs memory.
    images.graph().emit(op::ConvWeightGrad{window, count, dy, images, dw});
    images.graph().emit(op::ConvDataGrad{window, count, dy, filters, dx});
    return std::vector{dx, dw};
  });
}

Tensor max_pool(const Tensor& x, int size, int stride) {
  const op::Window window = window_over("max_pool", x, size, stride);
  require(size <= 15, "max_pool", "a size of at most 15", {x});  // A position in the window is one byte.
  const Tensor y = x.graph().make(x.dtype(), {window.batch, window.out_height, window.out_width, window.channels});
  const Tensor winner = x.graph().make(DType::u8, y.shape());
  x.graph().emit(op::MaxPool{window, x, y, winner});

  return x.graph().differentiable(y, {x}, [=](const Tensor& dy) {
    const Tensor dx = x.like();
    x.graph().emit(op::MaxPoolGrad{window, dy, winner, dx});
    return std::vector{dx};
  });
}

Tensor mean_pool(const Tensor& x) {
  require_images("mean_pool", x);
  const int64_t batch = x.size(0), pixels = x.size(1) * x.size(2), channels = x.size(3);
  const Tensor y = x.graph().make(DType::f32, {batch, channels});
  x.graph().emit(op::MeanPool{batch, pixels, channels, x, y});

  return x.graph().differentiable(y, {x}, [=](const Tensor& dy) {
    const Tensor dx = x.like();
    x.graph().emit(op::MeanPoolGrad{batch, pixels, channels, dy, dx});
    return std::vector{dx};
  });
}

}  // namespace tacit
