#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/ops/image.h"

namespace tacit::reference {
namespace {

int64_t in_pixels(const op::Window& w) { return w.batch * w.height * w.width; }
int64_t out_pixels(const op::Window& w) { return w.batch * w.out_height * w.out_width; }

// Calls visit(output pixel, input pixel, position in the window) for each position that is not padding.
void for_each_tap(const op::Window& w, const auto& visit) {
  for (int64_t out = 0; out < out_pixels(w); ++out) {
    const int64_t image = out / (w.out_height * w.out_width);
    const int64_t top = out / w.out_width % w.out_height * w.stride - w.pad,
                  left = out % w.out_width * w.stride - w.pad;
    for (int64_t tap = 0; tap < w.size * w.size; ++tap) {
      const int64_t row = top + tap / w.size, column = left + tap % w.size;
      if (row < 0 || row >= w.height || column < 0 || column >= w.width) continue;
      visit(out, (image * w.height + row) * w.width + column, tap);
    }
  }
}

// Calls visit(y index, x index, w index) for each product of the convolution.
void for_each_product(const op::Window& w, int64_t filters, const auto& visit) {
  for_each_tap(w, [&](int64_t out, int64_t in, int64_t tap) {
    for (int64_t f = 0; f < filters; ++f) {
      for (int64_t c = 0; c < w.channels; ++c) {
        visit(out * filters + f, in * w.channels + c, (f * w.size * w.size + tap) * w.channels + c);
      }
    }
  });
}

double* zeroed(const Out& operand, int64_t count) {
  std::fill_n(operand.as<double>(), count, 0.);
  return operand.as<double>();
}

}  // namespace

void run(const op::Standardize& op) {
  for (int64_t i = 0; i < 3 * op.pixels; ++i) {
    op.y.as<double>()[i] = op.x.as<uint8_t>()[i] * op.scale[i % 3] + op.shift[i % 3];
  }
}

void run(const op::StandardizeBands& op) {
  const double *scale = op.affine.as<double>(), *shift = scale + op.channels;
  for (int64_t i = 0; i < op.pixels * op.channels; ++i) {
    const int64_t pixel = i / op.channels, c = i % op.channels;
    op.y.as<double>()[i] = op.x.as<double>()[pixel * op.bands + c % op.bands] * scale[c] + shift[c];
  }
}

void run(const op::Conv& op) {
  const double *x = op.x.as<double>(), *w = op.w.as<double>();
  double* y = zeroed(op.y, out_pixels(op.window) * op.filters);
  for_each_product(op.window, op.filters, [&](int64_t o, int64_t i, int64_t k) { y[o] += x[i] * w[k]; });
}

void run(const op::ConvDataGrad& op) {
  const double *dy = op.dy.as<double>(), *w = op.w.as<double>();
  double* dx = zeroed(op.dx, in_pixels(op.window) * op.window.channels);
  for_each_product(op.window, op.filters, [&](int64_t o, int64_t i, int64_t k) { dx[i] += dy[o] * w[k]; });
}

void run(const op::ConvWeightGrad& op) {
  const double *dy = op.dy.as<double>(), *x = op.x.as<double>();
  double* dw = zeroed(op.dw, op.filters * op.window.size * op.window.size * op.window.channels);
  for_each_product(op.window, op.filters, [&](int64_t o, int64_t i, int64_t k) { dw[k] += dy[o] * x[i]; });
}

void run(const op::MaxPool& op) {
  const int64_t channels = op.window.channels;
  std::vector<bool> started(out_pixels(op.window));
  for_each_tap(op.window, [&](int64_t out, int64_t in, int64_t tap) {
    for (int64_t c = 0; c < channels; ++c) {
      const double x = op.x.as<double>()[in * channels + c];
      double& y = op.y.as<double>()[out * channels + c];
      if (started[out] && (std::isnan(y) || x <= y)) continue;
      y = x;
      if (op.winner) op.winner.as<uint8_t>()[out * channels + c] = static_cast<uint8_t>(tap);
    }
    started[out] = true;
  });
}

void run(const op::MaxPoolGrad& op) {
  const int64_t channels = op.window.channels;
  double* dx = zeroed(op.dx, in_pixels(op.window) * channels);
  for_each_tap(op.window, [&](int64_t out, int64_t in, int64_t tap) {
    for (int64_t c = 0; c < channels; ++c) {
      const int64_t o = out * channels + c;
      if (op.winner.as<uint8_t>()[o] == tap) dx[in * channels + c] += op.dy.as<double>()[o];
    }
  });
}

void run(const op::MeanPool& op) {
  double* y = zeroed(op.y, op.batch * op.channels);
  for (int64_t i = 0; i < op.batch * op.pixels * op.channels; ++i) {
    const int64_t image = i / (op.pixels * op.channels);
    y[image * op.channels + i % op.channels] += op.x.as<double>()[i] / static_cast<double>(op.pixels);
  }
}

void run(const op::MeanPoolGrad& op) {
  for (int64_t i = 0; i < op.batch * op.pixels * op.channels; ++i) {
    const int64_t image = i / (op.pixels * op.channels);
    op.dx.as<double>()[i] = op.dy.as<double>()[image * op.channels + i % op.channels] / static_cast<double>(op.pixels);
  }
}

}  // namespace tacit::reference
