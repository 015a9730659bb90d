#include "engine/ops.h"

namespace tacit {

Tensor upsample_concat(const Tensor& x, const Tensor& skip) {
  require(x.rank() == 4 && skip.rank() == 4 && is_floating(x.dtype()) && skip.dtype() == x.dtype() &&
              skip.shape() == Shape{x.size(0), 2 * x.size(1), 2 * x.size(2), skip.size(3)},
          "upsample_concat", "images [N, H, W, C] and [N, 2H, 2W, any] of one floating type", {x, skip});
  const op::Upsampling size{x.size(0), x.size(1), x.size(2), x.size(3), skip.size(3)};
  const Tensor y = x.graph().make(x.dtype(), {x.size(0), skip.size(1), skip.size(2), x.size(3) + skip.size(3)});
  x.graph().emit(op::UpsampleConcat{size, x, skip, y});

  return x.graph().differentiable(y, {x, skip}, [=](const Tensor& dy) {
    const Tensor dx = x.like(), dskip = skip.like();
    x.graph().emit(op::UpsampleConcatGrad{size, dy, dx, dskip});
    return std::vector{dx, dskip};
  });
}

Tensor bilinear(const Tensor& maps, const Tensor& points) {
  require(maps.rank() == 4 && points.rank() == 3 && points.size(0) == maps.size(0) && points.size(2) == 2 &&
              maps.dtype() == DType::f32 && points.dtype() == DType::f32 && !points.needs_gradient(),
          "bilinear", "fp32 maps [N, H, W, C], and points [N, P, 2] without a gradient", {maps, points});
  const op::Lookup size{maps.size(0), maps.size(1), maps.size(2), maps.size(3), points.size(1)};
  const Tensor y = maps.graph().make(DType::f32, {size.batch, size.points, size.channels});
  maps.graph().emit(op::Bilinear{size, maps, points, y});

  return maps.graph().differentiable(y, {maps}, [=](const Tensor& dy) {
    const Tensor dmaps = maps.like();
    maps.graph().emit(op::BilinearGrad{size, dy, points, dmaps});
    return std::vector{dmaps};
  });
}

GeodesicTotals dense_geodesic(const Tensor& features, const Tensor& centres, const Tensor& geodesics) {
  constexpr int64_t count = op::GeodesicTerms::centres;
  require(features.rank() == 3 && centres.shape() == Shape{features.size(0), count, features.size(2)} &&
              geodesics.shape() == Shape{features.size(0), features.size(1), count} && features.dtype() == DType::f32 &&
              centres.dtype() == DType::f32 && geodesics.dtype() == DType::f32 && !geodesics.needs_gradient(),
          "dense_geodesic", "fp32 features [N, P, C] and centres [N, 4, C], and geodesics [N, P, 4] without a gradient",
          {features, centres, geodesics});
  Graph& graph = features.graph();
  const op::GeodesicTerms size{features.size(0), features.size(1), features.size(2)};
  Tensor totals = graph.make(DType::f32, {size.batch, 2});
  graph.emit(op::DenseGeodesic{size, features, centres, geodesics, totals});

  totals = graph.differentiable(totals, {features, centres}, [=](const Tensor& dtotals) {
    const Tensor dfeatures = features.like(), dcentres = centres.like();
    features.graph().emit(op::DenseGeodesicGrad{size, dtotals, features, centres, geodesics, dfeatures, dcentres});
    return std::vector{dfeatures, dcentres};
  });
  return {slice(totals, 1, 0, 1).reshaped({size.batch}), slice(stop_gradient(totals), 1, 1, 1).reshaped({size.batch})};
}

}  // namespace tacit
