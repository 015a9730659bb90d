#include "objectives/dense.h"

#include <cmath>

#include "engine/ops.h"

namespace tacit {
namespace {

// Piece `i` of `count` equal ones.
Tensor piece(const Tensor& x, int axis, int i, int count) {
  return slice(x, axis, i * x.size(axis) / count, x.size(axis) / count);
}

Tensor sources(const Tensor& x) { return piece(x, 0, 0, 2); }
Tensor targets(const Tensor& x) { return piece(x, 0, 1, 2); }

// [N, P, C] -> [N, P]
Tensor dot(const Tensor& a, const Tensor& b) { return sum(a * b, 2).reshaped({a.size(0), a.size(1)}); }
Tensor squared_distance(const Tensor& a, const Tensor& b) {
  const Tensor difference = a - b;
  return dot(difference, difference);
}

// From each image's total and weight: the mean over the batch of all ranks, or 0 if it has no weight. With two sides,
// sources and targets each have their own mean, and those are averaged.
Tensor batch_mean(const Tensor& totals, const Tensor& weights, int64_t sides) {
  const auto by_side = [&](const Tensor& x) { return sum(x.reshaped({sides, x.count() / sides}), 1); };
  const Tensor weight = sum_over_ranks(by_side(weights));
  const Tensor divisor = weight + equal(weight, full(weight.graph(), {}, 0));
  return mean(by_side(totals) / divisor) * totals.graph().ranks().count;
}

Tensor weighted_mean(const Tensor& terms, const Tensor& weights, int64_t sides = 1) {
  return batch_mean(sum(terms * weights, 1), sum(weights, 1), sides);
}

// One level of the pyramid, addressed in the image's coordinates.
class Level {
 public:
  Level(const Tensor& maps, int depth, const DenseBatch& batch)
      : batch_(batch),
        scale_(std::ldexp(1., -depth)),
        maps_(maps),
        target_maps_(targets(maps)),
        pixels_(at_every_pixel()) {}

  Tensor consistency() const {
    return weighted_mean(1 - dot(sources(pixels_), at(target_maps_, batch_.matches)), batch_.visible);
  }

  Tensor triplet() const {
    const Tensor a = at(sources(maps_), batch_.anchors), others = at(target_maps_, batch_.candidates);
    const Tensor pull = relu(squared_distance(a, piece(others, 1, 0, 2)) - 0.2);
    const Tensor push = relu(1.2 - squared_distance(a, piece(others, 1, 1, 2)));
    return weighted_mean(pull + push, batch_.triplet_weights);
  }

  Tensor ordinal() const {
    const Tensor points = at(maps_, batch_.triples), &s = batch_.signs;
    const Tensor d1_minus_d2 = dot(piece(points, 1, 0, 3), piece(points, 1, 2, 3) - piece(points, 1, 1, 3));
    return weighted_mean(log(exp(6 * (s * d1_minus_d2 - 0.5)) + 1), s * s, 2);
  }

  Tensor geodesic() const { return mean_geodesic(at(maps_, batch_.centres), batch_.geodesics); }

  Tensor cross_geodesic() const {
    const Tensor centres = at(maps_, batch_.cross_centres);
    return mean_geodesic(concat(targets(centres), sources(centres), 0), batch_.cross_geodesics);
  }

 private:
  Tensor at(const Tensor& maps, const Tensor& points) const {
    return bilinear(maps, scale_ == 1 ? points : points * scale_);
  }

  Tensor at_every_pixel() const {
    const int64_t images = batch_.images.size(0), height = batch_.images.size(1), width = batch_.images.size(2);
    if (scale_ == 1) return maps_.reshaped({images, height * width, maps_.size(3)});
    std::vector<float> grid;
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x) grid.insert(grid.end(), {static_cast<float>(x), static_cast<float>(y)});
    }
    const Tensor points = maps_.graph().constant(Array::of({height * width, 2}, grid));
    return at(maps_, broadcast_to(points, {images, height * width, 2}));
  }

  // The published weights go with a mean that is divided by the number of centres once more.
  Tensor mean_geodesic(const Tensor& centres, const Tensor& geodesics) const {
    const GeodesicTotals totals = dense_geodesic(pixels_, centres, geodesics);
    return batch_mean(totals.sum, totals.count, 2) / op::GeodesicTerms::centres;
  }

  const DenseBatch& batch_;
  double scale_;
  Tensor maps_, target_maps_;
  Tensor pixels_;  // [2B, H W, C]
};

}  // namespace

DenseBatch DenseBatch::of(std::map<std::string, Tensor> named) {
  return {named["images"],     named["matches"],         named["visible"],       named["anchors"],
          named["candidates"], named["triplet_weights"], named["triples"],       named["signs"],
          named["centres"],    named["geodesics"],       named["cross_centres"], named["cross_geodesics"]};
}

NamedTensors dense_losses(const PyramidEncoder& encoder, const Parameters& parameters, const DenseOptions& options,
                          const DenseBatch& batch) {
  const std::vector<double>& level_weights = options.level_weights;
  const Scope scope(batch.images.graph(), parameters, {});
  std::vector<Level> levels;
  for (const Tensor& maps : encoder(scope, batch.images, static_cast<int>(level_weights.size()))) {
    levels.emplace_back(maps, static_cast<int>(levels.size()), batch);
  }

  const std::array losses{&Level::consistency, &Level::triplet, &Level::ordinal, &Level::geodesic,
                          &Level::cross_geodesic};
  const std::array labels{batch.visible, batch.triplet_weights, batch.signs, batch.geodesics, batch.cross_geodesics};
  const Tensor zero = full(batch.images.graph(), {}, 0);
  NamedTensors named{{"loss", zero}};
  for (size_t i = 0; i < losses.size(); ++i) {
    if (options.weights[i] == 0 || !labels[i]) continue;
    Tensor loss = zero;
    for (size_t level = 0; level < levels.size(); ++level)
      loss = loss + level_weights[level] * (levels[level].*losses[i])();
    named[0].second = named[0].second + options.weights[i] * loss;
    named.emplace_back(dense_loss_names[i], loss);
  }
  return named;
}

ContrastBatch ContrastBatch::of(std::map<std::string, Tensor> named) {
  return {named["images"], named["anchors"], named["places"], named["weights"]};
}

NamedTensors contrastive_loss(const PyramidEncoder& encoder, const Parameters& parameters, double temperature,
                              const ContrastBatch& batch) {
  const Tensor maps = encoder(Scope(batch.images.graph(), parameters, {}), batch.images, 1)[0];
  const int64_t rows = batch.weights.count(), places = batch.places.size(1) / batch.anchors.size(1);
  const Tensor anchors = bilinear(sources(maps), batch.anchors).reshaped({rows, 1, maps.size(3)});
  // Between pixels a feature is shorter than 1, so a product would favour whole pixels.
  const Tensor others = bilinear(targets(maps), batch.places).reshaped({rows, places, maps.size(3)});
  const Tensor logits = squared_distance(others, anchors) / (-2 * temperature), own = slice(logits, 1, 0, 1);
  const auto mean_of = [&](const Tensor& terms) {
    return weighted_mean(terms.reshaped(batch.weights.shape()), batch.weights);
  };
  return {{"loss", mean_of(logsumexp(logits, 1) - own)},
          {"accuracy", 100 * mean_of(greater(own, max(slice(logits, 1, 1, places - 1), 1)))}};
}

}  // namespace tacit
