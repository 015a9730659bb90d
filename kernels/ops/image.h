// Layers on images: standardising, convolution and pooling.
#pragma once

#include <array>

#include "kernels/op.h"

namespace tacit::op {

// y = pixel * scale[channel] + shift[channel]
struct Standardize {
  int64_t pixels;
  std::array<double, 3> scale, shift;
  In x;   // u8 [pixels, 3]
  Out y;  // float [pixels, 3]
  auto operands() { return std::tie(x, y); }
};

// The same for any number of bands. One band may fill several channels.
struct StandardizeBands {
  int64_t pixels, bands, channels;
  In x;       // fp32 [pixels, bands]
  In affine;  // fp32 [2, channels]: the scales, then the shifts
  Out y;      // float [pixels, channels]
  auto operands() { return std::tie(x, affine, y); }
};

// A square window that slides over a batch of NHWC images.
struct Window {
  int64_t batch, height, width, channels;  // Of the input.
  int64_t size, stride, pad;               // `pad` rows on top, and as many columns on the left.
  int64_t out_height, out_width;           // These imply the padding at the bottom and right.
  bool operator==(const Window&) const = default;
};

// Cross-correlation, with zeros as padding.
struct Conv {
  Window window;
  int64_t filters;
  In x;   // float [batch, height, width, channels]
  In w;   // float [filters, size, size, channels]
  Out y;  // float [batch, out_height, out_width, filters]
  auto operands() { return std::tie(x, w, y); }
};

struct ConvDataGrad {
  Window window;
  int64_t filters;
  In dy, w;
  Out dx;
  auto operands() { return std::tie(dy, w, dx); }
};

struct ConvWeightGrad {
  Window window;
  int64_t filters;
  In dy, x;
  Out dw;  // fp32, or on a GPU as dy
  auto operands() { return std::tie(dy, x, dw); }
};

// Padding never wins, the first of equal values does, and a NaN beats any number.
struct MaxPool {
  Window window;
  In x;                // float [batch, height, width, channels]
  Out y;               // float [batch, out_height, out_width, channels]
  OptionalOut winner;  // u8, shaped as y: row * size + column within the window
  auto operands() { return std::tie(x, y, winner); }
};

struct MaxPoolGrad {
  Window window;
  In dy, winner;
  Out dx;
  auto operands() { return std::tie(dy, winner, dx); }
};

struct MeanPool {
  int64_t batch, pixels, channels;
  In x;   // float [batch, pixels, channels]
  Out y;  // fp32 [batch, channels]
  auto operands() { return std::tie(x, y); }
};

struct MeanPoolGrad {
  int64_t batch, pixels, channels;
  In dy;   // fp32 [batch, channels]
  Out dx;  // float [batch, pixels, channels]
  auto operands() { return std::tie(dy, dx); }
};

}  // namespace tacit::op

TACIT_KERNELS(Standardize)
TACIT_KERNELS(StandardizeBands)
TACIT_KERNELS(MaxPool)
TACIT_KERNELS(MaxPoolGrad)
TACIT_KERNELS(MeanPool)
TACIT_KERNELS(MeanPoolGrad)
// The other back ends choose among algorithms and libraries for these.
TACIT_REFERENCE_KERNEL(Conv)
TACIT_REFERENCE_KERNEL(ConvDataGrad)
TACIT_REFERENCE_KERNEL(ConvWeightGrad)
