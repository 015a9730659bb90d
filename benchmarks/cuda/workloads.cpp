#include "workloads.h"

#include <fmt/core.h>

#include <numeric>

#include "engine/optimizer.h"
#include "engine/reference/reference_backend.h"
#include "models/architecture.h"
#include "tools/selftest/convolutions.h"

namespace tacit::bench {
namespace {

using Tensors = std::vector<Tensor>;
constexpr DType f32 = DType::f32;
constexpr selftest::Draw unit_rows{.unit_rows = true};
constexpr int64_t features = 128, keys_per_image = 256;  // 65,536 keys at a batch of 256.
constexpr int64_t parameters_per_image = 109264;         // 28 million at a batch of 256.

// 0, 1, ... period - 1, 0, 1, ...
std::vector<int32_t> cycle(int64_t count, int64_t period) {
  std::vector<int32_t> rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = static_cast<int32_t>(i % period);
  return rows;
}

// A block's last layer has a residual, and so two gradients coming in and one more going out.
Tensors trace_batch_norm(const Batch& batch, int64_t side, int64_t channels, bool ends_block) {
  Graph& graph = batch.in.graph;
  const int64_t groups = std::gcd(batch.size / 2, 8);
  const op::Segments segments{groups, batch.size / groups * side * side, channels};
  const Shape image{side, side, channels}, table{groups, 2, channels};
  const Tensor x = batch.of(image), dy = batch.of(image), y = x.like(), dx = x.like();
  const Tensor residual = ends_block ? batch.of(image) : Tensor(), dy2 = ends_block ? batch.of(image) : Tensor();
  const Tensor g = ends_block ? x.like() : Tensor(), mask = graph.make(DType::u8, {x.count() / 8});
  const Tensor gamma = batch.in.fixed({channels}), beta = batch.in.fixed({channels});
  const Tensor mean = batch.in.fixed({channels}), variance = batch.in.fixed({channels});
  const Tensor moments = graph.make(f32, table), saved = moments.like(), sums = moments.like();
  const Tensor dgamma = gamma.like(), dbeta = gamma.like();
  graph.emit(op::BatchNormMoments{segments, x, moments});
  graph.emit(
      op::BatchNorm{segments, 1e-5, 0.1, true, x, moments, gamma, beta, residual, mean, variance, y, mask, saved});
  graph.emit(op::BatchNormGradSums{segments, dy, dy2, x, saved, mask, sums, g});
  graph.emit(op::BatchNormGrad{segments, false, ends_block ? g : dy, x, saved, ends_block ? Tensor() : mask, gamma,
                               sums, dx, dgamma, dbeta});
  const auto per_image = [&](const Tensor& sum) {
    return sum.reshaped({1, channels}) / static_cast<double>(batch.size);
  };
  return {y, dx, per_image(dgamma), per_image(dbeta)};
}

// The result of `layer`, and the gradient of its input for random weights on that result.
template <class Layer>
Tensors with_gradient(const Batch& batch, const Tensor& input, Layer layer) {
  const Tensor x = input.with_gradient(), y = layer(x);
  const Tensor weights = batch.of({y.shape().begin() + 1, y.shape().end()}, y.dtype());
  return {y, batch.in.graph.gradients(sum(cast(y * weights, f32)), {x})[0]};
}

Tensor images(const Batch& batch) { return batch.of({224, 224, 3}, DType::u8); }

// ResNet-50's, by cuDNN, with our kernels that fold the stem's operands and unfold its gradient.
void add_convolutions(std::vector<Workload>& all) {
  SingleProcess alone;
  const auto reference = make_reference_backend(alone);
  State state(*reference);
  Graph graph;
  trunk_named("resnet50")(Scope(graph, Parameters(state, "encoder", f32), {}), graph.input(f32, {1, 224, 224, 3}));
  for (const selftest::ConvLayer& layer : selftest::distinct_convolutions(graph.trace())) {
    all.push_back(
        {layer.name().substr(2), {"Conv", "ConvDataGrad", "ConvWeightGrad"}, [=](const Batch& b) {
           const op::Window& v = layer.window;
           const Tensor x = b.of({v.height, v.width, v.channels});
           const Tensor w = b.in.fixed({layer.filters, v.size, v.size, v.channels}, {.deviation = 0.1}, b.in.precision);
           Tensors results = selftest::three_passes(layer, x, w, b.of({v.out_height, v.out_width, layer.filters}));
           results[2] = results[2] / static_cast<double>(b.size);
           return results;
         }});
  }
}

// What the passes fuse, and a block of a search.
void add_fusions_and_search(std::vector<Workload>& all) {
  const auto norm = [](const Batch& b, const Tensor& x, const Tensor& residual) {
    return batch_norm(x, {.gamma = b.in.fixed({x.size(-1)}), .beta = b.in.fixed({x.size(-1)}), .residual = residual});
  };
  all.push_back(
      {"56x56x256 + shortcut", {"PairedBatchNorm", "PairedBatchNormGradSums"}, [=](const Batch& b) {
         return with_gradient(b, b.of({56, 56, 256}), [&](const Tensor& x) { return norm(b, x, norm(b, x, {})); });
       }});
  all.push_back({"112x112x64", {"SignedMaxPool"}, [=](const Batch& b) -> Tensors {
                   return {max_pool(norm(b, b.of({112, 112, 64}), {}), 3, 2)};
                 }});
  all.push_back({"8 x 200 of 16384", {"TopK"}, [](const Batch& images) -> Tensors {
                   const Batch b{images.in, 8 * images.size};
                   const Tensor best = b.of({200}, f32), scores = b.of({16384}, f32);
                   const Tensor index = b.in.given(Array(DType::i32, {b.size, 200}));
                   const Tensor range = b.in.given(Array::of<int32_t>({2}, {0, 16384}));
                   b.in.graph.emit(op::TopK{{b.size, 16384, scores, range}, 200, best, index});
                   return {best, index};
                 }});
}

void add_layers(std::vector<Workload>& all) {
  struct Norm {
    int64_t side, channels;
    bool ends_block;
  };
  for (const Norm& layer :
       {Norm{112, 64, false}, Norm{56, 64, false}, Norm{56, 256, true}, Norm{28, 128, false}, Norm{28, 512, true},
        Norm{14, 256, false}, Norm{14, 1024, true}, Norm{7, 512, false}, Norm{7, 2048, true}}) {
    all.push_back({fmt::format("{0}x{0}x{1}{2}", layer.side, layer.channels, layer.ends_block ? " + residual" : ""),
                   {"BatchNormMoments", "BatchNorm", "BatchNormGradSums", "BatchNormGrad"},
                   [=](const Batch& b) { return trace_batch_norm(b, layer.side, layer.channels, layer.ends_block); }});
  }
  all.push_back({"56x56x256 + residual", {"Bias", "BiasGrad"}, [](const Batch& b) {
                   const Tensor bias = b.in.fixed({256}), residual = b.of({56, 56, 256});
                   return with_gradient(b, b.of({56, 56, 256}), [&](const Tensor& x) {
                     return add_bias(x, bias, {residual, Activation::relu});
                   });
                 }});
  all.push_back({"112x112x64", {"MaxPool", "MaxPoolGrad"}, [](const Batch& b) {
                   return with_gradient(b, b.of({112, 112, 64}), [](const Tensor& x) { return max_pool(x, 3, 2); });
                 }});
  all.push_back({"7x7x2048", {"MeanPool", "MeanPoolGrad"}, [](const Batch& b) {
                   return with_gradient(b, b.of({7, 7, 2048}), mean_pool);
                 }});
  all.push_back({"224x224x3", {"Standardize", "GatherRows"}, [](const Batch& b) -> Tensors {
                   // As an input: constant indices that are in order would trace no op.
                   const Tensor shuffled =
                       gather_rows(images(b), b.in.given(Array::of({b.size}, cycle(b.size, b.size))));
                   return {standardize(shuffled, {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}, b.in.precision)};
                 }});
  all.push_back({"224x224x13", {"StandardizeBands"}, [](const Batch& b) -> Tensors {
                   const std::vector<double> halves(13, 0.5);
                   return {standardize(b.of({224, 224, 13}, DType::f32), {halves, halves}, b.in.precision)};
                 }});
  all.push_back({"336x336x3 to 224x224x3", {"RenderViews"}, [](const Batch& b) -> Tensors {
                   return {selftest::rendered_views(b.in, b.of({336, 336, 3}, DType::u8), 224)};
                 }});
}

void add_plain_ops(std::vector<Workload>& all) {
  all.push_back({"56x56x64", {"Binary", "Cast", "Fill"}, [](const Batch& b) -> Tensors {
                   const Tensor x = b.of({56, 56, 64});
                   return {cast(x + full(b.in.graph, x.shape(), 2, x.dtype()), f32)};
                 }});
  all.push_back({"65536 in fp32", {"Unary", "Reduce", "Broadcast"}, [](const Batch& b) -> Tensors {
                   return {logsumexp(b.of({65536}, f32), 1)};
                 }});
  all.push_back({"128 in fp32", {"ScatterAddRows"}, [](const Batch& b) {
                   return with_gradient(b, b.of({features}, f32),
                                        [&](const Tensor& x) { return gather_rows(x, cycle(b.size, b.size - 1)); });
                 }});
}

void add_contrastive(std::vector<Workload>& all, int64_t keys) {
  all.push_back({"128 in fp32", {"L2Normalize", "L2NormalizeGrad"}, [](const Batch& b) {
                   return with_gradient(b, b.of({features}, f32), l2_normalize);
                 }});
  for (const bool narrow : {true, false}) {
    all.push_back({fmt::format("128 x {} keys{}", keys, narrow ? "" : " in fp32"), {"InfoNce"}, [=](const Batch& b) {
                     const Tensor queue = b.in.fixed({keys, features}, unit_rows, narrow ? b.in.precision : f32);
                     return with_gradient(b, b.of({features}, f32, unit_rows), [&](const Tensor& q) {
                       return info_nce(q, b.of({features}, f32, unit_rows), queue, 0.2).loss;
                     });
                   }});
  }
  all.push_back({"128, wrapping", {"QueuePush"}, [=](const Batch& b) -> Tensors {
                   const Tensor queue = full(b.in.graph, {keys, features}, 1, b.in.precision);
                   const Tensor position = b.in.given(Array::of<int32_t>({1}, {static_cast<int32_t>(keys - 1)}));
                   b.in.graph.emit(op::QueuePush{b.size, features, keys, b.of({features}, f32), {}, queue, position});
                   return {queue};
                 }});
}

// DINO on ImageNet has 64 images on each rank.
void add_dino(std::vector<Workload>& all) {
  all.push_back(
      {"10 views x 65536", {"DinoLoss"}, [](const Batch& images) -> Tensors {
         const int64_t rows = ceil_div(images.size, 4), prototypes = 65536;
         const selftest::Draw cosines{.deviation = 0.1};
         selftest::Inputs& in = images.in;
         const Tensor student = in.fixed({10, rows, prototypes}, cosines).with_gradient();
         const Tensor teacher = in.fixed({2, rows, prototypes}, cosines);
         const Tensor loss =
             dino_cross_entropy(student, teacher, {in.fixed({prototypes}, cosines), in.number(0.04), 0.1}).loss;
         return {loss, in.graph.gradients(sum(loss), {student})[0]};
       }});
}

// PAWS on ImageNet has 512 rows on each rank, and on CIFAR-10 it has 2048.
void add_soft_labels(std::vector<Workload>& all) {
  struct Size {
    int64_t rows_per_image, supports, classes;
  };
  for (const Size& size : {Size{2, 6720, 960}, Size{8, 1280, 10}}) {
    all.push_back({fmt::format("{} x {} in {} classes", size.rows_per_image, size.supports, size.classes),
                   {"SoftAssign", "SoftAssignGrad", "Sharpen", "SharpenGrad", "CrossEntropy", "CrossEntropyGrad",
                    "MeMax", "MeMaxGrad"},
                   [=](const Batch& images) -> Tensors {
                     const Batch b{images.in, images.size * size.rows_per_image};
                     const Tensor supports = b.in.fixed({size.supports, features});
                     const Tensor queries = b.of({features}, f32).with_gradient();
                     const Tensor p =
                         soft_assign(queries, supports, {cycle(size.supports, size.classes), size.classes, 0.1, 0.1});
                     const Tensor losses = probability_cross_entropy(p, b.of({size.classes}, f32, {.positive = true}));
                     const Tensor regularizer = me_max(sharpen(p, 0.25));
                     const Tensor total = sum(losses) + regularizer * static_cast<double>(b.size);
                     return {p, losses, regularizer.reshaped({1}), b.in.graph.gradients(total, {queries})[0]};
                   }});
  }
}

// The finest level of GeoFeatureNet, on sixteenths of an image: 16 images of 384 by 256 at a batch of 256.
void add_dense(std::vector<Workload>& all) {
  constexpr int64_t height = 96, width = 64, pixels = height * width;
  all.push_back({"48x32x64 enlarged + 16", {"UpsampleConcat", "UpsampleConcatGrad"}, [](const Batch& b) {
                   const Tensor skip = b.of({height, width, 16});
                   return with_gradient(b, b.of({height / 2, width / 2, 64}),
                                        [&](const Tensor& x) { return upsample_concat(x, skip); });
                 }});
  all.push_back(
      {"96x64x16 in fp32", {"Bilinear", "BilinearGrad"}, [](const Batch& b) {
         const Tensor points = b.of({pixels, 2}, f32, {.mean = 40, .deviation = 12});
         return with_gradient(b, b.of({height, width, 16}, f32), [&](const Tensor& x) { return bilinear(x, points); });
       }});
  all.push_back({"96x64x16 in fp32", {"DenseGeodesic", "DenseGeodesicGrad"}, [](const Batch& b) {
                   const Tensor centres = b.of({4, 16}, f32, {.mean = 0.25, .deviation = 0.01}),
                                geodesics = b.of({pixels, 4}, f32);
                   return with_gradient(b, b.of({pixels, 16}, f32, {.mean = 0.2, .deviation = 0.01}),
                                        [&](const Tensor& x) {
                                          return dense_geodesic(x, centres, geodesics).sum.reshaped({b.size, 1});
                                        });
                 }});
}

// 100,096 classes and 512 dimensions at a batch of 256.
void add_identity(std::vector<Workload>& all, int64_t batch) {
  const int64_t classes = 391 * batch, width = 2 * batch;
  const auto labels = [](const Batch& b) { return b.in.given(Array::of({b.size}, cycle(b.size, 2))); };
  all.push_back({"56x48x64 + residual", {"Prelu", "PreluGrad"}, [](const Batch& b) {
                   const Tensor slopes = b.in.fixed({64}), residual = b.of({56, 48, 64});
                   return with_gradient(b, b.of({56, 48, 64}),
                                        [&](const Tensor& x) { return prelu(x, slopes, {.residual = residual}); });
                 }});
  all.push_back({fmt::format("{} classes", classes), {"MarginSums", "MarginLoss", "MarginGrad"}, [=](const Batch& b) {
                   const ClassTable centres{b.in.fixed({classes, features}, unit_rows)};
                   const MarginArgs arcface{.margin = {op::Margin::Kind::angle, 64, 0.5}, .precision = b.in.precision};
                   return with_gradient(b, b.of({features}, f32, unit_rows), [&](const Tensor& x) {
                     return margin_softmax(x, centres, labels(b), arcface).loss;
                   });
                 }});
  all.push_back(
      {fmt::format("{} in fp32", width), {"AddToRows", "LookUpRows", "HardestPairs"}, [=](const Batch& b) -> Tensors {
         const op::TablePart part{0, 2, width};
         const Tensor x = b.of({width}, f32), table = b.in.fixed({2, width}), rows = x.like();
         const Tensor index = b.in.graph.make(DType::i32, {2, b.size}), found = b.in.graph.make(f32, {2, b.size});
         b.in.graph.emit(op::AddToRows{part, b.size, x / static_cast<double>(b.size), labels(b), {}, table});
         b.in.graph.emit(op::LookUpRows{part, b.size, table, labels(b), rows});
         b.in.graph.emit(op::HardestPairs{b.size, width, 0, b.size, x, labels(b), index, found});
         return {rows, slice(index, 0, 1, 1).reshaped({b.size})};
       }});
}

// A branch with LayerScale and drop path joins the stream, and the sum is normalised.
Tensors trace_add_norm(const Batch& b, int64_t tokens, int64_t dim) {
  Graph& graph = b.in.graph;
  const int64_t rows = b.size * tokens;
  const Tensor x = b.of({tokens, dim}, f32), values = b.of({tokens, dim}), gamma = b.in.fixed({dim});
  const op::Branch branch{tokens, values, b.in.fixed({dim}), b.in.fixed({dim}), b.of({1}, f32)};
  const Tensor sum = x.like(), y = values.like(), dx = x.like(), dbranch = values.like();
  const Tensor dgamma = gamma.like(), dbeta = gamma.like(), dbias = gamma.like(), dscale = gamma.like();
  graph.emit(op::AddNorm{rows, dim, 1e-6, x, branch, gamma, b.in.fixed({dim}), sum, y});
  graph.emit(op::AddNormGrad{rows, dim, 1e-6, b.of({tokens, dim}), sum, gamma, b.of({tokens, dim}, f32), branch, dx,
                             dbranch, dgamma, dbeta, dbias, dscale});
  Tensors results{sum, y, dx, dbranch};
  for (const Tensor& total : {dgamma, dbeta, dbias, dscale}) {
    results.push_back(total.reshaped({1, dim}) / static_cast<double>(b.size));
  }
  return results;
}

// ViT-S/14 and ViT-B/14 on images of 224 pixels.
void add_transformers(std::vector<Workload>& all) {
  constexpr int64_t tokens = 257, head_width = 64;
  for (const int64_t dim : {384, 768}) {
    const int64_t heads = dim / head_width;
    for (const int64_t queries : {tokens, int64_t{1}}) {
      all.push_back({fmt::format("{} heads, {} by {}", heads, queries, tokens),
                     {"Attention", "AttentionGrad"},
                     [=](const Batch& b) {
                       return with_gradient(b, b.of({tokens, 3 * dim}),
                                            [=](const Tensor& qkv) { return attention(qkv, heads, queries); });
                     }});
    }
    all.push_back({fmt::format("{}x{} + branch", tokens, dim), {"AddNorm", "AddNormGrad"}, [=](const Batch& b) {
                     return trace_add_norm(b, tokens, dim);
                   }});
    const auto add_activation = [&](const std::string& name, auto activation, int64_t channels) {
      all.push_back(
          {fmt::format("{}x{}", tokens, channels), {name, name + "Grad"}, [=](const Batch& b) {
             const Tensor bias = b.in.fixed({channels});
             return with_gradient(b, b.of({tokens, channels}), [&](const Tensor& x) { return activation(x, bias); });
           }});
    };
    add_activation("Gelu", gelu, 4 * dim);
    add_activation("Swiglu", swiglu, 16 * dim / 3);
  }
  all.push_back({"257x384 to 1152", {"BiasedMatmul"}, [](const Batch& b) -> Tensors {
                   const Tensor weight = b.in.fixed({1152, 384}, {.deviation = 0.05}, b.in.precision);
                   const Tensor bias = b.in.fixed({1152});
                   return {add_bias(project(b.of({tokens, 384}), weight), bias)};
                 }});
}

// Each image brings one tensor of parameters.
Tensors trace_optimizer(const Batch& b, OptimizerOptions::Kind kind, bool lars) {
  const Shape item{parameters_per_image};
  const bool adam = op::Optimize::is_adam(kind), moco = !adam && !lars;
  FlatStep step{.spans = std::vector(b.size, FlatStep::Span{parameters_per_image, {1, 1e-4, lars}}),
                .gradient = b.of(item, f32),
                .scheduled = {b.in.number(0.3)},
                .w = b.of(item, f32),
                .velocity = b.of(item, f32),
                .w_copy = b.of(item),
                .second_moment = adam ? b.of(item, f32, {.positive = true}) : Tensor(),
                .steps = adam ? b.in.number(1000) : Tensor()};
  if (moco) {
    step.scheduled.ema_rate = b.in.number(0.001);
    step.enabled = all_finite(step.gradient);
    step.ema = b.of(item, f32);
    step.ema_copy = b.of(item);
  }
  const Update update = apply_gradient(step, {.kind = kind, .nesterov = moco});
  if (!moco) return {step.w, step.velocity, step.w_copy, update.trust_mean.reshaped({1})};
  const Tensor penalty = update.weight_decay.reshaped({1}) / static_cast<double>(b.size);
  return {step.w, step.velocity, step.ema, step.w_copy, step.ema_copy, penalty};
}

// Emitted directly, because the engine's functions leave collectives out on a single rank.
void add_collectives(std::vector<Workload>& all) {
  all.push_back({"the gradients", {"AllReduce"}, [](const Batch& b) -> Tensors {
                   const Tensor x = b.of({parameters_per_image}, f32);
                   b.in.graph.emit(op::AllReduce{x.count(), false, x});
                   return {x};
                 }});
  all.push_back({"the keys", {"AllGather"}, [](const Batch& b) -> Tensors {
                   const Tensor x = b.of({features}, f32);
                   const Tensor y = b.in.graph.make(f32, {b.in.graph.ranks().count * b.size, features});
                   b.in.graph.emit(op::AllGather{x.count(), x, y});
                   return {y};
                 }});
  all.push_back({"the key images", {"AllToAll"}, [](const Batch& b) -> Tensors {
                   const Tensor x = images(b), y = x.like();
                   const int ranks = b.in.graph.ranks().count;
                   const std::vector<int64_t> pieces(ranks, x.count() / ranks);
                   b.in.graph.emit(op::AllToAll{pieces, pieces, x, y});
                   return {y};
                 }});
}

}  // namespace

Tensor Batch::of(Shape item, DType dtype, const selftest::Draw& draw) const {
  item.insert(item.begin(), 2);
  const Tensor pair =
      dtype == DType::u8 ? in.pixels(item) : in.fixed(item, draw, dtype == DType::none ? in.precision : dtype);
  return gather_rows(pair, cycle(size, 2));
}

Workload copy_ceiling() {
  return {"ceiling: 2 MiB an image", {"Assign"}, [](const Batch& b) -> Tensors {
            const Tensor target = b.of({1 << 19}, f32);
            b.in.graph.emit(op::Assign{target.count(), b.of({1 << 19}, f32), b.in.number(1), target});
            return {target};
          }};
}

Workload product_ceiling(int64_t batch) {
  const int64_t side = 16 * batch;
  return {fmt::format("ceiling: {} cubed", side), {"Matmul"}, [=](const Batch& b) -> Tensors {
            const Tensor square = Batch{b.in, side}.of({side});
            return {matmul(Batch{b.in, 16 * b.size}.of({side}), square, {.b = true})};
          }};
}

std::vector<Workload> workloads(int64_t batch) {
  std::vector<Workload> all;
  add_layers(all);
  add_convolutions(all);
  add_fusions_and_search(all);
  add_plain_ops(all);
  add_contrastive(all, keys_per_image * batch);
  add_soft_labels(all);
  add_dino(all);
  add_identity(all, batch);
  add_dense(all);
  add_transformers(all);
  all.push_back({fmt::format("{} parameters", parameters_per_image * batch),
                 {"AllFinite", "Optimize"},
                 [](const Batch& b) { return trace_optimizer(b, OptimizerOptions::Kind::sgd, false); }});
  all.push_back({"as many, with LARS", {"TrustRatios", "Optimize"}, [](const Batch& b) {
                   return trace_optimizer(b, OptimizerOptions::Kind::sgd_rate_inside, true);
                 }});
  all.push_back({"as many, with AdamW", {"Optimize"}, [](const Batch& b) {
                   return trace_optimizer(b, OptimizerOptions::Kind::adamw, false);
                 }});
  add_collectives(all);
  return all;
}

}  // namespace tacit::bench
