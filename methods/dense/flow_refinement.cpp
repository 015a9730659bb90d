#include "methods/dense/flow_refinement.h"

namespace tacit {
namespace {

constexpr int linearisations = 4, reweightings = 3, sweeps = 10;  // Each within the one before.
constexpr float over_relaxation = 1.8F;
// The gradient weighs exp(-edge_fading * the difference in colour), and no less than `least_stiffness`.
constexpr float edge_fading = 6, least_stiffness = 0.05F;
// Below these, the lengths of a residual and of a gradient count as squares.
constexpr float least_residual = 0.1F, least_gradient = 0.04F;
constexpr float damping = 0.01F;  // Holds a pixel that nothing else does.

// |r + u gx + v gy|^2 for a change (u, v) of one pixel's flow, from the products of the residual r and the features'
// gradients gx and gy.
struct FeatureError {
  float xx = 0, xy = 0, yy = 0, xr = 0, yr = 0, rr = 0;

  float at(float u, float v) const { return rr + u * (xx * u + 2 * (xy * v + xr)) + v * (yy * v + 2 * yr); }
};

// The pixels on either side along one axis, and what turns their difference into a slope.
struct Sides {
  Sides(int64_t pixel, int64_t place, int64_t side, int64_t step)
      : before(place > 0 ? pixel - step : pixel),
        after(place + 1 < side ? pixel + step : pixel),
        scale(after - before == 2 * step ? 0.5F : 1.F) {}

  int64_t before, after;
  float scale;
};

class Refinement {
 public:
  Refinement(std::vector<float>& flow, const MatchSide& source)
      : flow_(flow), source_(source.features), size_(source_.size), stiffness_(flow.size()), links_(flow.size()) {
    for (int64_t pixel = 0; pixel < size_.pixels(); ++pixel) {
      for (const int axis : {0, 1}) {
        const int64_t next = sides(pixel, axis).after;
        if (next == pixel) continue;
        const float fading = std::exp(-edge_fading * colour_distance(source.rgb, pixel, next));
        stiffness_[2 * pixel + axis] = std::max(fading, least_stiffness);
      }
    }
  }

  void linearise(std::span<const uint8_t> kept, const FeatureMap& target) {
    const int64_t channels = source_.channels();
    start_ = flow_;
    std::vector<float> warped(source_.values.size());
    std::vector<uint8_t> counts(kept.begin(), kept.end());
    for (int64_t pixel = 0; pixel < size_.pixels(); ++pixel) {
      const auto [row, column] = std::div(pixel, int64_t{size_.width});
      const float x = static_cast<float>(column) + flow_[2 * pixel], y = static_cast<float>(row) + flow_[2 * pixel + 1];
      sample_bilinear(target.values, target.size, x, y, std::span(warped).subspan(pixel * channels, channels));
      if (!is_within(x, y, target.size)) counts[pixel] = 0;
    }
    errors_.assign(size_.pixels(), {});
    for (int64_t pixel = 0; pixel < size_.pixels(); ++pixel) {
      if (counts[pixel] == 0) continue;
      const Sides across = sides(pixel, 0), down = sides(pixel, 1);
      FeatureError error;
      for (int64_t c = 0; c < channels; ++c) {
        // The mean of both images' slopes holds over a longer way than either.
        const auto both = [&](int64_t at) { return source_.values[at * channels + c] + warped[at * channels + c]; };
        const auto slope = [&](const Sides& of) { return (both(of.after) - both(of.before)) * of.scale / 2; };
        const float x = slope(across), y = slope(down);
        const float r = warped[pixel * channels + c] - source_.values[pixel * channels + c];
        error = {error.xx + x * x, error.xy + x * y, error.yy + y * y,
                 error.xr + x * r, error.yr + y * r, error.rr + r * r};
      }
      if (std::isfinite(error.at(1, 1))) errors_[pixel] = error;
    }
  }

  // Replaces each length by the square that touches it at the present flow, which leaves linear equations.
  void reweigh() {
    for (int64_t pixel = 0; pixel < size_.pixels(); ++pixel) {
      float squares = least_gradient * least_gradient;
      for (const int axis : {0, 1}) {
        const int64_t next = sides(pixel, axis).after;
        const float u = flow_[2 * next] - flow_[2 * pixel], v = flow_[2 * next + 1] - flow_[2 * pixel + 1];
        squares += u * u + v * v;
      }
      for (const int axis : {0, 1}) links_[2 * pixel + axis] = stiffness_[2 * pixel + axis] / std::sqrt(squares);
    }
    equations_.resize(size_.pixels());
    for (int64_t pixel = 0; pixel < size_.pixels(); ++pixel) {
      const FeatureError& e = errors_[pixel];
      const float u = start_[2 * pixel], v = start_[2 * pixel + 1];
      const float squares = std::max(e.at(flow_[2 * pixel] - u, flow_[2 * pixel + 1] - v), 0.F);
      const float weight = 1 / std::sqrt(squares + least_residual * least_residual);
      const float links = links_[2 * pixel] + links_[2 * pixel + 1] + (pixel > 0 ? links_[2 * pixel - 2] : 0) +
                          (pixel >= size_.width ? links_[2 * (pixel - size_.width) + 1] : 0);
      const float xx = weight * e.xx + damping, xy = weight * e.xy, yy = weight * e.yy + damping;
      const float determinant = (xx + links) * (yy + links) - xy * xy;
      equations_[pixel] = {(yy + links) / determinant, -xy / determinant, (xx + links) / determinant,
                           xx * u + xy * v - weight * e.xr, xy * u + yy * v - weight * e.yr};
    }
  }

  // Successive over-relaxation, on the two colours of a chessboard in turn.
  void sweep() {
    const int64_t width = size_.width, pixels = size_.pixels();
    for (const int64_t colour : {0, 1}) {
      for (int64_t y = 0; y < size_.height; ++y) {
        for (int64_t pixel = y * width + (y + colour) % 2; pixel < (y + 1) * width; pixel += 2) {
          const Equations& own = equations_[pixel];
          float u = own.u, v = own.v;
          const auto pull = [&](int64_t other, float link) {
            u += link * flow_[2 * other];
            v += link * flow_[2 * other + 1];
          };
          if (pixel > 0) pull(pixel - 1, links_[2 * pixel - 2]);  // A row's last pixel has a link of 0.
          if (pixel + 1 < pixels) pull(pixel + 1, links_[2 * pixel]);
          if (pixel >= width) pull(pixel - width, links_[2 * (pixel - width) + 1]);
          if (pixel + width < pixels) pull(pixel + width, links_[2 * pixel + 1]);
          flow_[2 * pixel] += over_relaxation * (own.xx * u + own.xy * v - flow_[2 * pixel]);
          flow_[2 * pixel + 1] += over_relaxation * (own.xy * u + own.yy * v - flow_[2 * pixel + 1]);
        }
      }
    }
  }

 private:
  // A pixel's flow is this symmetric matrix times ((u, v) + the sum of its neighbours' flows, each times its link).
  struct Equations {
    float xx, xy, yy, u, v;
  };

  Sides sides(int64_t pixel, int axis) const {
    return axis == 0 ? Sides(pixel, pixel % size_.width, size_.width, 1)
                     : Sides(pixel, pixel / size_.width, size_.height, size_.width);
  }

  std::vector<float>& flow_;
  const FeatureMap& source_;
  ImageSize size_;
  std::vector<float> stiffness_, links_;  // [height, width, 2]: towards the pixel on the right, and the one below.
  std::vector<float> start_;              // The flow that `errors_` are taken at.
  std::vector<FeatureError> errors_;
  std::vector<Equations> equations_;
};

}  // namespace

void refine_flow(std::vector<float>& flow, std::span<const uint8_t> kept, const MatchSide& source,
                 const FeatureMap& target) {
  Refinement refinement(flow, source);
  for (int i = 0; i < linearisations; ++i) {
    refinement.linearise(kept, target);
    for (int j = 0; j < reweightings; ++j) {
      refinement.reweigh();
      for (int k = 0; k < sweeps; ++k) refinement.sweep();
    }
  }
}

}  // namespace tacit
