#include "kernels/ops/dense.h"

#include <algorithm>

namespace tacit::reference {
namespace {

// Calls visit(element of y, whether it comes from x, its element there or in skip).
void for_each_source(const op::Upsampling& size, const auto& visit) {
  const int64_t channels = size.channels + size.skip_channels, width = 2 * size.width;
  for (int64_t i = 0; i < 4 * size.batch * size.height * size.width * channels; ++i) {
    const int64_t pixel = i / channels, c = i % channels, coarse = pixel / width / 2 * size.width + pixel % width / 2;
    const bool enlarged = c < size.channels;
    visit(i, enlarged, enlarged ? coarse * size.channels + c : pixel * size.skip_channels + c - size.channels);
  }
}

// Calls visit(element of y, element of the maps, weight).
void for_each_tap(const op::Lookup& size, const double* points, const auto& visit) {
  const auto inside = [](double at, int64_t side) { return at > 0 ? std::min<double>(at, side - 1) : 0; };
  for (int64_t point = 0; point < size.batch * size.points; ++point) {
    const double x = inside(points[2 * point], size.width), y = inside(points[2 * point + 1], size.height);
    for (int64_t row = std::floor(y); row <= std::ceil(y); ++row) {
      for (int64_t column = std::floor(x); column <= std::ceil(x); ++column) {
        const int64_t pixel = (point / size.points * size.height + row) * size.width + column;
        const double weight = (1 - std::abs(x - column)) * (1 - std::abs(y - row));
        for (int64_t c = 0; c < size.channels; ++c) visit(point * size.channels + c, pixel * size.channels + c, weight);
      }
    }
  }
}

struct Term {
  int64_t image, pixel, centre;  // The last two are their features' first elements.
  double value, slope;           // The slope is by the features' product.
};

void for_each_term(const auto& op, const auto& visit) {
  using Terms = op::GeodesicTerms;
  const auto [batch, pixels, channels] = op.size;
  const double *features = op.features.template as<double>(), *centres = op.centres.template as<double>();
  for (int64_t i = 0; i < batch * pixels * Terms::centres; ++i) {
    const double g = op.geodesics.template as<double>()[i];
    if (!(g > 0)) continue;
    const int64_t image = i / Terms::centres / pixels, pixel = i / Terms::centres * channels;
    const int64_t centre = (image * Terms::centres + i % Terms::centres) * channels;
    double reach = 1 + Terms::offset;
    for (int64_t c = 0; c < channels; ++c) reach -= features[pixel + c] * centres[centre + c];
    const double z = Terms::slope * (g - std::min(reach, 1.) - Terms::margin);
    const double weight = g <= Terms::near ? Terms::near_weight : 1;
    visit(Term{image, pixel, centre, weight * std::log1p(std::exp(z)),
               reach > 1 ? 0 : weight * Terms::slope / (1 + std::exp(-z))});
  }
}

}  // namespace

void run(const op::UpsampleConcat& op) {
  for_each_source(op.size, [&](int64_t i, bool enlarged, int64_t source) {
    op.y.as<double>()[i] = (enlarged ? op.x : op.skip).as<double>()[source];
  });
}

void run(const op::UpsampleConcatGrad& op) {
  std::fill_n(op.dx.as<double>(), op.size.batch * op.size.height * op.size.width * op.size.channels, 0.);
  for_each_source(op.size, [&](int64_t i, bool enlarged, int64_t source) {
    if (enlarged) op.dx.as<double>()[source] += op.dy.as<double>()[i];
    if (!enlarged) op.dskip.as<double>()[source] = op.dy.as<double>()[i];
  });
}

void run(const op::Bilinear& op) {
  std::fill_n(op.y.as<double>(), op.size.batch * op.size.points * op.size.channels, 0.);
  for_each_tap(op.size, op.points.as<double>(), [&](int64_t i, int64_t tap, double weight) {
    op.y.as<double>()[i] += weight * op.maps.as<double>()[tap];
  });
}

void run(const op::BilinearGrad& op) {
  std::fill_n(op.dmaps.as<double>(), op.size.batch * op.size.height * op.size.width * op.size.channels, 0.);
  for_each_tap(op.size, op.points.as<double>(), [&](int64_t i, int64_t tap, double weight) {
    op.dmaps.as<double>()[tap] += weight * op.dy.as<double>()[i];
  });
}

void run(const op::DenseGeodesic& op) {
  auto* totals = op.totals.as<double>();
  std::fill_n(totals, 2 * op.size.batch, 0.);
  for_each_term(op, [&](const Term& term) {
    totals[2 * term.image] += term.value;
    totals[2 * term.image + 1] += 1;
  });
}

void run(const op::DenseGeodesicGrad& op) {
  const auto [batch, pixels, channels] = op.size;
  std::fill_n(op.dfeatures.as<double>(), batch * pixels * channels, 0.);
  std::fill_n(op.dcentres.as<double>(), batch * op::GeodesicTerms::centres * channels, 0.);
  for_each_term(op, [&](const Term& term) {
    const double slope = term.slope * op.dtotals.as<double>()[2 * term.image];
    for (int64_t c = 0; c < channels; ++c) {
      op.dfeatures.as<double>()[term.pixel + c] += slope * op.centres.as<double>()[term.centre + c];
      op.dcentres.as<double>()[term.centre + c] += slope * op.features.as<double>()[term.pixel + c];
    }
  });
}

}  // namespace tacit::reference
