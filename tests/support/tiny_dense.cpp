#include "tests/support/tiny_dense.h"

#include "data/pairs/pair_batch.h"
#include "models/local_feature_net.h"

namespace tacit::testing {
namespace {

// Nothing in it agrees with anything else. Some flows leave the image, and some distances are unknown or near.
Pair random_pair(ImageSize size, int64_t step, int64_t row) {
  Random random(0, "pair", step, row);
  const auto draw = [&](int64_t count, double low, double high, double zeros) {
    std::vector<float> values(count);
    for (float& value : values) value = random.chance(zeros) ? 0 : static_cast<float>(random.uniform(low, high));
    return values;
  };
  const auto points = [&](int64_t count) {
    std::vector<float> xy(2 * count);
    for (int64_t i = 0; i < 2 * count; ++i) xy[i] = static_cast<float>(random.below(i % 2 ? size.height : size.width));
    return xy;
  };
  Pair pair{.size = size, .flow = draw(2 * size.pixels(), -3, 3, 0)};
  for (float& value : pair.flow) value = std::round(64 * value) / 64;  // So that adding a coordinate is exact.
  for (int64_t i = 0; i < size.pixels(); ++i) pair.visible.push_back(random.chance(row % 2 ? 0.4 : 0.8) ? 1 : 0);
  for (PairSide* side : {&pair.source, &pair.target}) {
    const double unknown = random.uniform(0.1, 0.6);
    for (int64_t i = 0; i < size.rgb_bytes(); ++i) side->rgb.push_back(random.below(256));
    side->geodesics = {points(256), draw(Partners::count * Partners::count, 0, 1, unknown),
                       points(4),   draw(4 * size.pixels(), 0, 1.5, unknown),
                       points(4),   draw(4 * size.pixels(), 0, 1.5, unknown)};
  }
  return pair;
}

void record(const Pair& pair, const std::string& prefix, NamedArrays& arrays) {
  const int64_t height = pair.size.height, width = pair.size.width;
  arrays[prefix + "flows"] = Array::of({height, width, 2}, pair.flow);
  arrays[prefix + "flow_mask"] = Array::of({height, width}, pair.visible);
  for (const PairSide* side : {&pair.source, &pair.target}) {
    const std::string name = prefix + (side == &pair.source ? "source_" : "target_");
    const Geodesics& own = side->geodesics;
    arrays[name + "image"] = Array::of({height, width, 3}, side->rgb);
    arrays[name + "keypoints"] = Array::of({256, 2}, own.keypoints);
    arrays[name + "matrix"] = Array::of({128, 128}, own.matrix);
    arrays[name + "centres"] = Array::of({4, 2}, own.centres);
    arrays[name + "maps"] = Array::of({height, width, 4}, own.maps);
    arrays[name + "cross_centres"] = Array::of({4, 2}, own.cross_centres);
    arrays[name + "cross_maps"] = Array::of({height, width, 4}, own.cross_maps);
  }
}

Array orders_of(const Partners& partners) {
  std::vector<int32_t> orders;
  for (const Permutation& order : {partners.negative, partners.first, partners.second}) {
    for (int64_t i = 0; i < Partners::count; ++i) orders.push_back(static_cast<int32_t>(order[i]));
  }
  return Array::of({3, Partners::count}, orders);
}

}  // namespace

TinyDense TinyDense::with_pyramid() const {
  TinyDense tiny = *this;
  tiny.size = {11, 9};
  tiny.dense.level_weights = {1, 0.5};
  return tiny;
}

TinyResult TinyDense::run(Backend& backend, Communicator* world) const {
  const Ranks ranks = world != nullptr ? world->ranks() : Ranks();
  const int64_t rows = batch / ranks.count;
  NamedArrays unlabelled;
  std::vector<NamedArrays> labels;
  for (int step = 0; step < steps; ++step) {
    const std::string prefix = std::to_string(step) + ".";
    std::vector<Pair> pairs;
    for (int64_t row = ranks.rank * rows; std::ssize(pairs) < rows; ++row) {
      record(pairs.emplace_back(random_pair(size, step, row)), prefix + std::to_string(row) + ".", unlabelled);
    }
    const Partners partners(0, step);
    unlabelled[prefix + "orders"] = orders_of(partners);
    labels.push_back(local ? label_contrasts(pairs, 0, step, ranks.rank * rows) : label_pairs(pairs, partners, true));
    for (const auto& [name, array] : labels.back()) unlabelled[(prefix + "labels.").append(name)] = array;
  }

  State state(backend);
  const Parameters parameters(state, "encoder", precision);
  const Optimizer descent(state, parameters, optimizer);
  TinySteps tiny{{}, steps, rate, loss_scale, program, false, saving};
  tiny.kink_margin = kink_margin;
  TinyResult result = tiny.run(backend, world, state, [&](const auto& /*views*/, const Tensor& step_rate) {
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, first] : labels.front()) {
      tiny.per_step.push_back({first, [&, key = name](int64_t step, Array& values) { values = labels[step].at(key); }});
      tensors[name] = step_rate.graph().input(first.dtype, first.shape);
    }
    const auto local_net = [&](const Scope& scope, const Tensor& images, int /*levels*/) {
      return std::vector{LocalFeatureNet{net.widths}(scope, images)};
    };
    const NamedTensors losses = local ? contrastive_loss(local_net, parameters, 0.25, ContrastBatch::of(tensors))
                                      : dense_losses(net, parameters, dense, DenseBatch::of(tensors));
    return TinyStep{
        losses[0].second, {losses.begin() + 1, losses.end()}, descent.minimize(losses[0].second, {step_rate})};
  });
  result.fed.merge(unlabelled);
  return result;
}

}  // namespace tacit::testing
