#include "tests/engine/cuda_doubles/convolve.h"

#include <vector>

#include "tests/engine/cuda_doubles/elements.h"

namespace tacit::doubles {
namespace {

// Visits each element's offset in memory, with the channel varying fastest.
template <class Visit>
void for_each_offset(const TensorSpec& tensor, const Visit& visit) {
  const auto [images, channels, height, width] = tensor.sizes;
  const auto& step = tensor.strides;
  for (int64_t pixel = 0; pixel < images * height * width; ++pixel) {
    const int64_t offset =
        pixel / (height * width) * step[0] + pixel / width % height * step[2] + pixel % width * step[3];
    for (int64_t c = 0; c < channels; ++c) visit(offset + c * step[1]);
  }
}

// One pixel of x, one of y, and the tap of every filter that joins them.
void accumulate(size_t written, double* x, double* w, double* y, int64_t channels, int64_t filters,
                int64_t filter_step) {
  for (int64_t k = 0; k < filters; ++k, w += filter_step) {
    if (written == 2) {
      double sum = 0;
      for (int64_t c = 0; c < channels; ++c) sum += x[c] * w[c];
      y[k] += sum;
    } else {
      double* result = written == 0 ? x : w;
      const double* other = written == 0 ? w : x;
      for (int64_t c = 0; c < channels; ++c) result[c] += y[k] * other[c];
    }
  }
}

}  // namespace

size_t TensorSpec::bytes() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) last += (sizes[axis] - 1) * strides[axis];
  return (last + 1) * size_of(dtype);
}

void convolve(const ConvSpec& spec, const std::array<void*, 3>& data) {
  std::array<std::vector<double>, 3> dense;
  for (size_t i = 0; i < dense.size(); ++i) {
    for_each_offset(spec.tensors[i], [&](int64_t offset) {
      const float value = i == spec.written ? 0 : load(data[i], spec.tensors[i].dtype, offset);
      dense[i].push_back(spec.tf32 ? as_tf32(value) : value);
    });
  }

  const auto [images, channels, height, width] = spec.tensors[0].sizes;
  const int64_t filters = spec.tensors[1].sizes[0], rows = spec.tensors[1].sizes[2], columns = spec.tensors[1].sizes[3];
  const int64_t out_height = spec.tensors[2].sizes[2], out_width = spec.tensors[2].sizes[3], taps = rows * columns;
  for (int64_t pixel = 0; pixel < images * out_height * out_width; ++pixel) {
    const int64_t image = pixel / (out_height * out_width);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t h =
          pixel / out_width % out_height * spec.strides[0] + tap / columns * spec.dilations[0] - spec.pads[0];
      const int64_t w = pixel % out_width * spec.strides[1] + tap % columns * spec.dilations[1] - spec.pads[1];
      if (h < 0 || h >= height || w < 0 || w >= width) continue;
      accumulate(spec.written, &dense[0][((image * height + h) * width + w) * channels],
                 &dense[1][(spec.flipped ? taps - 1 - tap : tap) * channels], &dense[2][pixel * filters], channels,
                 filters, taps * channels);
    }
  }

  const TensorSpec& result = spec.tensors[spec.written];
  const double* sum = dense[spec.written].data();
  for_each_offset(result, [&](int64_t offset) {
    const double kept = spec.beta == 0 ? 0 : spec.beta * load(data[spec.written], result.dtype, offset);
    store(data[spec.written], result.dtype, offset, static_cast<float>(spec.alpha * *sum++ + kept));
  });
}

}  // namespace tacit::doubles
