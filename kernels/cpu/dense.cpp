// Enlarging fused with concatenation, bilinear lookup, and the dense geodesic loss. The first two are bound by memory,
// and the loss by summing the lanes of its products. Vectors run along the channels.
#include "kernels/ops/dense.h"

#include <array>

#include "kernels/cpu/threads.h"
#include "kernels/ops/plain.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

// Calls visit(coarse pixel, its four fine ones).
template <class Visit>
void for_each_block(const op::Upsampling& size, const Visit& visit) {
  const int64_t width = size.width;
  parallel_rows(size.batch * size.height, 4 * width * (size.channels + size.skip_channels), [&](int64_t row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t upper = 4 * row * width + 2 * column, lower = upper + 2 * width;
      visit(row * width + column, std::array{upper, upper + 1, lower, lower + 1});
    }
  });
}

void upsample_concat(const op::UpsampleConcat& op, void* /*scratch*/) {
  const int64_t own = op.size.channels, skipped = op.size.skip_channels, all = own + skipped;
  with_float_type(op.x.dtype, [&]<class T>(T) {
    for_each_block(op.size, [&](int64_t coarse, const std::array<int64_t, 4>& fine) {
      for (const int64_t pixel : fine) {
        std::copy_n(op.x.as<T>() + coarse * own, own, op.y.as<T>() + pixel * all);
        std::copy_n(op.skip.as<T>() + pixel * skipped, skipped, op.y.as<T>() + pixel * all + own);
      }
    });
  });
}

void upsample_concat_grad(const op::UpsampleConcatGrad& op, void* /*scratch*/) {
  const int64_t own = op.size.channels, skipped = op.size.skip_channels, all = own + skipped;
  with_float_type(op.dy.dtype, [&]<class T>(T) {
    const T* dy = op.dy.as<T>();
    for_each_block(op.size, [&](int64_t coarse, const std::array<int64_t, 4>& fine) {
      for_each_vector(0, own, [&](int64_t c, auto n) {
        Vec sum = zeros();
        for (const int64_t pixel : fine) sum = sum + load(dy + pixel * all + c, n);
        store(sum, op.dx.as<T>() + coarse * own + c, n);
      });
      for (const int64_t pixel : fine) std::copy_n(dy + pixel * all + own, skipped, op.dskip.as<T>() + pixel * skipped);
    });
  });
}

void bilinear(const op::Bilinear& op, void* /*scratch*/) {
  const int64_t channels = op.size.channels;
  parallel_rows(op.size.batch * op.size.points, 4 * channels, [&](int64_t point) {
    const op::Lookup::Taps taps = op.size.taps(op.points.as<float>(), point);
    for_each_vector(0, channels, [&](int64_t c, auto n) {
      Vec sum = zeros();
      for (int i = 0; i < 4; ++i) {
        sum = hn::MulAdd(splat(taps.weight[i]), load(op.maps.as<float>() + taps.pixel[i] * channels + c, n), sum);
      }
      store(sum, op.y.as<float>() + point * channels + c, n);
    });
  });
}

// A map is one thread's, so its points are added in order.
void bilinear_grad(const op::BilinearGrad& op, void* /*scratch*/) {
  const int64_t channels = op.size.channels, map = op.size.height * op.size.width * channels;
  parallel_for(op.size.batch, [&](int64_t image) {
    std::fill_n(op.dmaps.as<float>() + image * map, map, 0.F);
    for (int64_t point = image * op.size.points; point < (image + 1) * op.size.points; ++point) {
      const op::Lookup::Taps taps = op.size.taps(op.points.as<float>(), point);
      for_each_vector(0, channels, [&](int64_t c, auto n) {
        const Vec dy = load(op.dy.as<float>() + point * channels + c, n);
        for (int i = 0; i < 4; ++i) {
          float* sum = op.dmaps.as<float>() + taps.pixel[i] * channels + c;
          store(hn::MulAdd(splat(taps.weight[i]), dy, load(sum, n)), sum, n);
        }
      });
    }
  });
}

using Terms = op::GeodesicTerms;

// A run of one image's pixels. Each has partial sums of its own, so totals do not depend on the number of threads.
// Its terms lie as the geodesics do, [pixels, centres], and are worked out a vector at a time.
struct Run {
  static constexpr int64_t most_pixels = 512;
  static int64_t per_image(const Terms& size) { return ceil_div(size.pixels, most_pixels); }

  int64_t image, first, pixels, channels;
  const float *features, *centres, *geodesics;
  float products[most_pixels * Terms::centres];

  // The background, which is most of an image, is skipped.
  template <class Op>
  Run(const Op& op, int64_t item)
      : image(item / per_image(op.size)),
        first(image * op.size.pixels + item % per_image(op.size) * most_pixels),
        pixels(std::min(most_pixels, (image + 1) * op.size.pixels - first)),
        channels(op.size.channels),
        features(op.features.template as<float>() + first * channels),
        centres(op.centres.template as<float>() + image * Terms::centres * channels),
        geodesics(op.geodesics.template as<float>() + first * Terms::centres) {
    for (int64_t i = 0; i < pixels * Terms::centres; ++i) products[i] = geodesics[i] > 0 ? product(i) : 0;
  }

  const float* pixel_of(int64_t term) const { return features + term / Terms::centres * channels; }
  const float* centre_of(int64_t term) const { return centres + term % Terms::centres * channels; }

  float product(int64_t term) const {
    Vec sum = zeros();
    for_each_vector(0, channels, [&](int64_t c, auto n) {
      sum = hn::MulAdd(load(pixel_of(term) + c, n), load(centre_of(term) + c, n), sum);
    });
    return sum_of_lanes(sum);
  }

  // Calls visit(first term, count, weights, the softplus's arguments, where the clamp holds). No term, no weight.
  template <class Visit>
  HWY_INLINE void for_each_term(const Visit& visit) const {
    for_each_vector(0, pixels * Terms::centres, [&](int64_t i, auto n) {
      const Vec given = load(geodesics + i, n), g = hn::IfThenElseZero(given > zeros(), given);
      const Vec reach = splat(1 + Terms::offset) - load(products + i, n);
      const Mask clamped = reach > splat(1);
      const Vec weight = hn::IfThenElse(g > splat(Terms::near), splat(1), splat(Terms::near_weight));
      visit(i, n, hn::IfThenElseZero(g > zeros(), weight),
            splat(Terms::slope) * (g - hn::IfThenElse(clamped, splat(1), reach) - splat(Terms::margin)), clamped);
    });
  }
};

// Calls work(run, its `width` partial sums), and adds those up for each image.
template <class Op, class Work>
void sum_over_runs(const Op& op, int64_t width, void* scratch, const Out& totals, const Work& work) {
  const int64_t runs = Run::per_image(op.size);
  parallel_for(op.size.batch * runs, [&](int64_t item) {
    Run pixels(op, item);
    work(pixels, static_cast<float*>(scratch) + item * width);
  });
  run(op::Reduce{op::Reduce::Kind::sum, op.size.batch, runs, width, {{scratch, DType::f32}}, totals}, nullptr);
}

void dense_geodesic(const op::DenseGeodesic& op, void* scratch) {
  sum_over_runs(op, 2, scratch, op.totals, [](const Run& run, float* totals) {
    Vec sum = zeros(), count = zeros();
    run.for_each_term([&](int64_t /*i*/, auto /*n*/, Vec weight, Vec z, Mask /*clamped*/) {
      sum = hn::MulAdd(weight, relu(z) + hn::Log1p(floats, exponential(hn::Neg(hn::Abs(z)))), sum);
      count = count + hn::IfThenElseZero(weight > zeros(), splat(1));
    });
    totals[0] = sum_of_lanes(sum);
    totals[1] = sum_of_lanes(count);
  });
}

void dense_geodesic_grad(const op::DenseGeodesicGrad& op, void* scratch) {
  const int64_t channels = op.size.channels;
  sum_over_runs(op, Terms::centres * channels, scratch, op.dcentres, [&](Run& run, float* dcentres) {
    const Vec gain = splat(static_cast<float>(Terms::slope) * op.dtotals.as<float>()[2 * run.image]);
    float* slopes = run.products;
    run.for_each_term([&](int64_t i, auto n, Vec weight, Vec z, Mask clamped) {
      store(hn::IfThenZeroElse(clamped, gain * weight / (splat(1) + exponential(hn::Neg(z)))), slopes + i, n);
    });
    float* dfeatures = op.dfeatures.as<float>() + run.first * channels;
    std::fill_n(dfeatures, run.pixels * channels, 0.F);
    std::fill_n(dcentres, Terms::centres * channels, 0.F);
    for (int64_t i = 0; i < run.pixels * Terms::centres; ++i) {
      if (slopes[i] == 0) continue;
      float *dpixel = dfeatures + i / Terms::centres * channels, *dcentre = dcentres + i % Terms::centres * channels;
      for_each_vector(0, channels, [&](int64_t c, auto n) {
        store(hn::MulAdd(splat(slopes[i]), load(run.centre_of(i) + c, n), load(dpixel + c, n)), dpixel + c, n);
        store(hn::MulAdd(splat(slopes[i]), load(run.pixel_of(i) + c, n), load(dcentre + c, n)), dcentre + c, n);
      });
    }
  });
}

size_t partial_bytes(const Terms& size, int64_t width) {
  return size.batch * Run::per_image(size) * width * sizeof(float);
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(UpsampleConcat, upsample_concat)
TACIT_DISPATCH(UpsampleConcatGrad, upsample_concat_grad)
TACIT_DISPATCH(Bilinear, bilinear)
TACIT_DISPATCH(BilinearGrad, bilinear_grad)
TACIT_DISPATCH(DenseGeodesic, dense_geodesic)
TACIT_DISPATCH(DenseGeodesicGrad, dense_geodesic_grad)
HWY_EXPORT(partial_bytes);

size_t scratch_bytes(const op::DenseGeodesic& op) { return HWY_DYNAMIC_DISPATCH(partial_bytes)(op.size, 2); }

size_t scratch_bytes(const op::DenseGeodesicGrad& op) {
  return HWY_DYNAMIC_DISPATCH(partial_bytes)(op.size, op::GeodesicTerms::centres * op.size.channels);
}

}  // namespace tacit::cpu
#endif
