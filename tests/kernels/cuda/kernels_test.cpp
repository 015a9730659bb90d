// The CUDA kernels against the reference, in the emulator and under the sanitizers.
#include <sys/mman.h>

#include <cmath>

#include "emulated_backend.h"
#include "engine/random.h"
#include "engine/reference/reference_backend.h"
#include "tests/kernels/emulator/emulator.h"
#include "tests/support/catch.h"
#include "tools/selftest/selftest.h"

namespace tacit {
namespace {

using emulator::Order;
using selftest::Case;
using selftest::Inputs;
using Tensors = std::vector<Tensor>;
constexpr bool mixed = true;
constexpr selftest::Draw unit_rows{.unit_rows = true};

// On a small GPU threads loop many times. On a large one work is split among many blocks.
constexpr cuda::DeviceTraits small_gpu{.multiprocessors = 2}, large_gpu{.multiprocessors = 132};
constexpr cuda::DeviceTraits without_mma{.multiprocessors = 2, .tensor_cores = false};
constexpr cuda::DeviceTraits turing{.multiprocessors = 40, .compute_capability = 75};

class ScopedSettings {
 public:
  explicit ScopedSettings(const emulator::Settings& settings) { emulator::settings() = settings; }
  ~ScopedSettings() { emulator::settings() = {}; }
};

// One case at one precision, with the reference's results.
class Trial {
 public:
  Trial(const Case& op_case, DType precision) : name_(op_case.name), traced_(op_case, precision) {
    outputs_ = traced_.results;
    outputs_.insert(outputs_.end(), traced_.gradients.begin(), traced_.gradients.end());
    expected_ = run_on(*make_reference_backend(alone_), {.fuse = false, .reuse_memory = false});
  }

  // Without `reuse_memory`, each value has an allocation of its own that the sanitizer guards.
  std::vector<Array> check(const cuda::DeviceTraits& device, Order order, double tolerance, bool reuse_memory = false,
                           bool merged_sums = true) {
    INFO(name_ << " in " << name_of(traced_.inputs.precision));
    CAPTURE(device.multiprocessors, device.tensor_cores, order, reuse_memory);
    const ScopedSettings settings({.order = order});
    std::vector<Array> actual =
        run_on(*make_emulated_backend(alone_, device, merged_sums), {.reuse_memory = reuse_memory});
    for (size_t output = 0; output < actual.size(); ++output) {
      CAPTURE(output);
      CHECK(selftest::relative_error(actual[output], expected_[output]) <= tolerance);
    }
    return actual;
  }

  void check_in_every_order(const cuda::DeviceTraits& device, double tolerance) {
    const std::vector<Array> forward = check(device, Order::forward, tolerance);
    for (const Order order : {Order::reverse, Order::shuffled}) {
      const bool same_bits = check(device, order, tolerance) == forward;
      CAPTURE(name_, order);
      CHECK(same_bits);
    }
  }

 private:
  std::vector<Array> run_on(Backend& backend, const ProgramOptions& options) {
    return Program(traced_.graph, outputs_, backend, options).run(traced_.feeds());
  }

  std::string name_;
  SingleProcess alone_;
  selftest::TracedCase traced_;
  Tensors outputs_;
  std::vector<Array> expected_;
};

void check_everywhere(const Case& op_case) {
  for (const DType precision : {DType::f32, DType::bf16, DType::f16}) {
    if (precision != DType::f32 && !op_case.mixed_precision) continue;
    const double tolerance = selftest::tolerance(precision);
    Trial trial(op_case, precision);
    trial.check_in_every_order(small_gpu, tolerance);
    trial.check(large_gpu, Order::shuffled, tolerance, true);
    if (op_case.name.starts_with("batch norm")) trial.check(large_gpu, Order::reverse, tolerance, false, false);
    if (precision != DType::f32 && (op_case.name.starts_with("InfoNCE") || op_case.name.starts_with("attention"))) {
      trial.check_in_every_order(without_mma, tolerance);
      trial.check(turing, Order::shuffled, tolerance);
    }
  }
}

// Each self-test case has one tag, so that a change to one kernel can be checked quickly.
std::string_view tag_of(const std::string& name) {
  if (name.starts_with("upsample") || name.starts_with("bilinear") || name.starts_with("dense")) return "dense";
  if (name.starts_with("batch norm") || name.starts_with("instance norm")) return "batch_norm";
  if (name.starts_with("neighbours")) return "neighbours";
  if (name.starts_with("InfoNCE")) return "info_nce";
  if (name.starts_with("bias")) return "bias";
  if (name.starts_with("soft")) return "soft_labels";
  if (name.starts_with("DINO")) return "dino";
  if (name.starts_with("PReLU")) return "prelu";
  if (name.starts_with("margin")) return "margin";
  if (name.starts_with("class table") || name.starts_with("hardest pairs")) return "embeddings";
  if (name.starts_with("optimizer")) return "optimizer";
  if (name.starts_with("render views")) return "views";
  if (name.starts_with("pooling")) return name.ends_with("batch norm") ? "stem" : "pool";
  if (name.starts_with("all finite") || name.starts_with("queue push")) return "update";
  if (name.starts_with("attention")) return "attention";
  if (name.starts_with("layer norm")) return "add_norm";
  if (name.starts_with("GELU") || name.starts_with("SwiGLU")) return "gelu";
  return "plain";
}

void check_self_test_cases(std::string_view tag) {
  int checked = 0;
  for (const Case& op_case : selftest::op_cases()) {
    if (tag_of(op_case.name) != tag) continue;
    check_everywhere(op_case);
    ++checked;
  }
  CHECK(checked > 0);
}

TEST_CASE("plain ops match the reference", "[plain]") { check_self_test_cases("plain"); }
TEST_CASE("rendered views match the reference", "[views]") { check_self_test_cases("views"); }
TEST_CASE("pooling matches the reference", "[pool]") { check_self_test_cases("pool"); }
TEST_CASE("pooling before a norm matches the reference", "[pool][batch_norm]") { check_self_test_cases("stem"); }
TEST_CASE("batch norm matches the reference", "[batch_norm]") { check_self_test_cases("batch_norm"); }
TEST_CASE("InfoNCE matches the reference", "[info_nce]") { check_self_test_cases("info_nce"); }
TEST_CASE("biases match the reference", "[bias]") { check_self_test_cases("bias"); }
TEST_CASE("soft labels match the reference", "[soft_labels]") { check_self_test_cases("soft_labels"); }
TEST_CASE("DINO's loss matches the reference", "[dino]") { check_self_test_cases("dino"); }
TEST_CASE("PReLU matches the reference", "[prelu]") { check_self_test_cases("prelu"); }
TEST_CASE("margins match the reference", "[margin]") { check_self_test_cases("margin"); }
TEST_CASE("class tables and pairs match the reference", "[embeddings]") { check_self_test_cases("embeddings"); }
TEST_CASE("dense correspondence's ops match the reference", "[dense]") { check_self_test_cases("dense"); }
TEST_CASE("optimisers match the reference", "[optimizer]") { check_self_test_cases("optimizer"); }
TEST_CASE("updates match the reference", "[update]") { check_self_test_cases("update"); }
TEST_CASE("attention matches the reference", "[attention]") { check_self_test_cases("attention"); }
TEST_CASE("layer norm and its branches match the reference", "[add_norm]") { check_self_test_cases("add_norm"); }
TEST_CASE("GELU and SwiGLU match the reference", "[gelu]") { check_self_test_cases("gelu"); }

TEST_CASE("searches match the reference to the last bit", "[neighbours]") {
  for (const Case& op_case : selftest::op_cases()) {
    if (tag_of(op_case.name) == "neighbours") Trial(op_case, DType::f32).check_in_every_order(small_gpu, 0);
  }
}

// The queries are rounded beforehand, so that tensor cores round nothing but the softmax weights.
Case info_nce_case(int64_t rows, int64_t width, int64_t keys, double temperature, bool with_gradient) {
  return {"InfoNCE " + to_string({rows, width, keys}),
          [=](Inputs& in) -> Tensors {
            const Tensor rounded = in.fixed({rows, width}, unit_rows, in.precision);
            const Tensor q = cast(rounded, DType::f32), k = in.fixed({rows, width}, unit_rows);
            const Tensor loss = in.graph.make(DType::f32, {rows}), correct = loss.like(), dq = q.like();
            const Tensor queue = in.fixed({keys, width}, unit_rows, in.precision);
            in.graph.emit(op::InfoNce{rows, width, keys, temperature, q, k, queue, loss, correct, dq});
            // Without the positive's term, which would hide an error in the far smaller one from the queue.
            return with_gradient ? Tensors{dq + k / temperature} : Tensors{loss, correct};
          },
          mixed};
}

TEST_CASE("InfoNCE on tensor cores loses no more than its weights' rounding", "[info_nce]") {
  for (const Shape& size : {Shape{17, 128, 449}, Shape{3, 8, 65}, Shape{65, 72, 300}}) {
    for (const DType precision : {DType::bf16, DType::f16}) {
      Trial(info_nce_case(size[0], size[1], size[2], 0.2, false), precision).check(small_gpu, Order::reverse, 1e-5);
      Trial(info_nce_case(size[0], size[1], size[2], 0.2, true), precision)
          .check_in_every_order(small_gpu, precision == DType::bf16 ? 4e-3 : 5e-4);
    }
  }
}

TEST_CASE("InfoNCE takes odd widths, and logits whose exponentials overflow", "[info_nce]") {
  check_everywhere(info_nce_case(9, 301, 270, 0.2, true));
  check_everywhere(info_nce_case(4, 16, 600, 0.004, false));
}

TEST_CASE("InfoNCE takes the real queue length") {
  Trial trial(info_nce_case(3, 128, 65536, 0.07, true), DType::bf16);
  trial.check(large_gpu, Order::shuffled, 4e-3);
  trial.check(turing, Order::shuffled, 1e-4);
}

TEST_CASE("a push wraps round the real queue") {
  const Case push{"queue push", [](Inputs& in) -> Tensors {
                    const Tensor queue = in.given(Array(in.precision, {65536, 128}));
                    const Tensor position = in.given(Array::of<int32_t>({1}, {65500}));
                    queue_push(queue, position, in.fixed({256, 128}));
                    return {slice(queue, 0, 65499, 37), slice(queue, 0, 0, 221), position};
                  }};
  Trial(push, DType::bf16).check(large_gpu, Order::shuffled, 4e-3);
}

TEST_CASE("batch norm merges more splits than a warp has lanes", "[batch_norm]") {
  const Case layer{"batch norm", [](Inputs& in) -> Tensors {
                     return {batch_norm(in.activation({1100, 131}), {.gamma = in.real({131}), .beta = in.real({131})})};
                   }};
  Trial trial(layer, DType::f32);
  trial.check(large_gpu, Order::reverse, 1e-4, false, false);
  trial.check_in_every_order(large_gpu, 1e-4);
}

TEST_CASE("batch norm's tree of splits may have three levels, and nodes of one child") {
  const Case moments{
      "moments", [](Inputs& in) -> Tensors {
        constexpr int64_t rows = (24 * 24 + 1) * 32, channels = 136;
        const Tensor x = in.fixed({1, rows, channels}), result = in.graph.make(DType::f32, {2, channels});
        in.graph.emit(op::BatchNormMoments{{1, rows, channels}, x, result});
        return {slice(result, 0, 0, 1), slice(result, 0, 1, 1)};
      }};
  Trial(moments, DType::f32).check({.multiprocessors = 148}, Order::shuffled, 1e-4);
}

TEST_CASE("batch norm's variance survives a mean far from 0 together with an outlying pixel", "[batch_norm]") {
  const Case moments{"moments", [](Inputs& in) -> Tensors {
                       constexpr int64_t rows = 9000;
                       std::vector<double> values(rows * 8);
                       Random random(0, "outliers");
                       for (double& value : values) value = 1000 + random.normal();
                       for (int channel = 0; channel < 8; ++channel) values[1000 * channel * 8 + channel] += 50;
                       const Tensor x = in.given(Array::of({1, rows, 8}, values), DType::f32);
                       const Tensor result = in.graph.make(DType::f32, {2, 8});
                       in.graph.emit(op::BatchNormMoments{{1, rows, 8}, x, result});
                       return {slice(result, 0, 0, 1), slice(result, 0, 1, 1)};
                     }};
  Trial trial(moments, DType::f32);
  trial.check(small_gpu, Order::forward, 1e-4);
  trial.check(large_gpu, Order::forward, 1e-4);
}

TEST_CASE("pooling takes rows wider than a block, windows wider than a batch of loads, and ties", "[pool]") {
  check_everywhere({"pooling",
                    [](Inputs& in) -> Tensors {
                      const Tensor wide = in.activation({1, 3, 70, 64}), small = in.activation({2, 7, 8, 8});
                      const Tensor tied = small - stop_gradient(small);
                      return {max_pool(wide, 3, 2), max_pool(small, 5, 1), max_pool(small, 1, 3), max_pool(tied, 3, 2)};
                    },
                    mixed});
}

TEST_CASE("attention on tensor cores loses no more than its weights' and results' rounding", "[attention]") {
  for (const op::AttentionShape& s : {op::AttentionShape{1, 81, 81, 1, 64}, {2, 65, 33, 2, 8}}) {
    const Shape shape{s.images, s.tokens, 3 * s.heads * s.head_width};
    const Case whole{"attention",
                     [=](Inputs& in) { return Tensors{attention(in.activation(shape), s.heads, s.queries)}; }};
    Trial(whole, DType::f16).check(small_gpu, Order::reverse, 1e-3);
    const Case sums{"attention's sums", [=](Inputs& in) -> Tensors {
                      const Tensor qkv = in.fixed(shape, {}, in.precision);
                      const Tensor y = in.graph.make(in.precision, {s.images, s.queries, shape[2] / 3});
                      const Tensor log_sums = in.graph.make(DType::f32, {s.images, s.heads, s.queries});
                      in.graph.emit(op::Attention{s, qkv, y, log_sums});
                      return {log_sums};
                    }};
    Trial(sums, DType::bf16).check(small_gpu, Order::reverse, 1e-6);
  }
}

TEST_CASE("attention needs no sums where there is no gradient", "[attention]") {
  check_everywhere({"attention",
                    [](Inputs& in) {
                      return Tensors{attention(in.fixed({2, 19, 96}, {}, in.precision), 2, 19)};
                    },
                    mixed});
}

// Each bit of `given` brings one optional operand, where the op's contract allows it.
Tensors trace_norm_gradient(Inputs& in, const Shape& shape, unsigned given) {
  const auto has = [=](int bit) { return (given >> bit & 1) != 0; };
  const Shape channels{shape[2]};
  const auto input = [&](bool present, const Shape& size, DType dtype = DType::f32) {
    return present ? in.fixed(size, {}, dtype) : Tensor();
  };
  Tensors results;
  const auto output = [&](bool present, const Shape& size, DType dtype = DType::f32) {
    return present ? results.emplace_back(in.graph.make(dtype, size)) : Tensor();
  };
  const bool norm = has(0), scale = has(1);
  in.graph.emit(
      op::AddNormGrad{.rows = shape[0] * shape[1],
                      .channels = shape[2],
                      .epsilon = has(2) ? 0.5 : 0,
                      .dy = input(norm, shape, has(3) ? DType::f32 : in.precision),
                      .sum = input(norm, shape),
                      .gamma = input(norm, channels),
                      .dsum = input(!norm || has(4), shape),
                      .branch = {shape[1], input(scale, shape, in.precision), input(scale && has(5), channels),
                                 input(scale, channels), input(has(6), {shape[0]})},
                      .dx = output(has(7) || !has(8), shape),
                      .dbranch = output(has(8), shape, in.precision),
                      .dgamma = output(norm && has(9), channels),
                      .dbeta = output(norm && has(10), channels),
                      .dbias = output(has(11), channels),
                      .dscale = output(scale && has(12), channels)});
  return results;
}

TEST_CASE("layer norm's gradient takes any mix of operands, and rows of any length", "[add_norm]") {
  const std::vector<Shape> shapes{{3, 5, 8}, {2, 3, 136}, {3, 7, 380}, {1, 3, 2056}, {2, 2, 4096}};
  Random random(0, "operands");
  for (int draw = 0; draw < 60; ++draw) {
    const Shape& shape = shapes[draw % shapes.size()];
    const auto given = draw < 5 ? ~0U : static_cast<unsigned>(random.bits());
    CAPTURE(shape, given);
    const DType precision = std::array{DType::f32, DType::f16, DType::bf16}[draw % 3];
    const double rounding = precision == DType::f32 ? 1e-5 : precision == DType::f16 ? 5e-4 : 4e-3;
    Trial({"layer norm", [&](Inputs& in) { return trace_norm_gradient(in, shape, given); }}, precision)
        .check(small_gpu, Order::shuffled, rounding);
  }
}

TEST_CASE("layer norm takes the longest rows, and a variance below its epsilon", "[add_norm]") {
  for (const int64_t channels : {2056, 4096}) {
    const Case norm{"layer norm", [=](Inputs& in) -> Tensors {
                      const Tensor x = in.real({2, channels}, {.deviation = 1e-3});
                      return {layer_norm(x, in.real({channels}), in.real({channels}), 1e-5, DType::f32)};
                    }};
    Trial(norm, DType::f32).check(large_gpu, Order::shuffled, 1e-5);
  }
}

TEST_CASE("GELU and SwiGLU keep fp32's digits, and stay finite where their exponentials do not", "[gelu]") {
  for (const double deviation : {0.01, 1., 5., 1e4}) {
    const Case both{"GELU", [=](Inputs& in) -> Tensors {
                      const auto x = [&] { return in.activation({9, 64}, {.deviation = deviation}); };
                      return {gelu(x(), {}), swiglu(x(), {})};
                    }};
    CAPTURE(deviation);
    Trial(both, DType::f32).check(small_gpu, Order::forward, 1e-6);
  }
}

// Address space whose pages exist only once touched.
class SparseTensor {
 public:
  SparseTensor(int64_t items, int64_t item_count, DType dtype)
      : item_bytes_(item_count * size_of(dtype)),
        bytes_(items * item_bytes_),
        operand_{mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
                 dtype} {
    REQUIRE(operand_.data != MAP_FAILED);
  }
  SparseTensor(const SparseTensor&) = delete;
  ~SparseTensor() { munmap(operand_.data, bytes_); }

  operator In() const { return {operand_}; }
  operator OptionalOut() const { return {{operand_}}; }

  std::span<std::byte> last_item() const {
    return {static_cast<std::byte*>(operand_.data) + bytes_ - item_bytes_, item_bytes_};
  }

 private:
  size_t item_bytes_, bytes_;
  Operand operand_;
};

using Items = std::vector<std::vector<std::byte>>;

Items last_items(std::initializer_list<const SparseTensor*> tensors) {
  Items items;
  for (const SparseTensor* tensor : tensors) {
    items.emplace_back(tensor->last_item().begin(), tensor->last_item().end());
    REQUIRE(items.back() != std::vector<std::byte>(items.back().size()));
  }
  return items;
}

void draw_last_item(const SparseTensor& tensor) {
  const DType dtype = In(tensor).dtype;
  Random random(0, "far end");
  std::vector<float> values(tensor.last_item().size() / size_of(dtype));
  for (float& value : values) value = random.normal();
  convert(values.data(), DType::f32, tensor.last_item().data(), dtype, std::ssize(values));
}

OptionalOut out(const SparseTensor& tensor) { return tensor; }

// Runs only so many blocks at each end of each grid. With no multiprocessors, no reduction is split.
void run_ends(size_t blocks, const auto& op, const cuda::Launch& launch = {.device = {.multiprocessors = 0}}) {
  const ScopedSettings settings({.blocks_at_each_end = blocks});
  cuda::run(op, launch);
}

// Passes the last of `batch` images through each kind of kernel that sees activations, and returns what they wrote.
Items last_image_results(int64_t batch) {
  constexpr int64_t side = 32, channels = 128, pixels = side * side, count = pixels * channels;
  constexpr DType bf16 = DType::bf16, f32 = DType::f32;
  const SparseTensor x(batch, count, bf16), y(batch, count, bf16), mask(batch, count / 8, DType::u8);
  const SparseTensor pooled(batch, count / 4, bf16), winner(batch, count / 4, DType::u8), dy(batch, count, bf16);
  const SparseTensor moments(batch, 2 * channels, f32), saved(batch, 2 * channels, f32), sums(batch, 2 * channels, f32);
  const SparseTensor dx(batch, count, bf16), sum(batch, count, bf16), wide(batch, count, f32),
      mean(batch, channels, f32);
  const SparseTensor gamma(1, channels, f32), dgamma(1, channels, f32), dbeta(1, channels, f32);
  draw_last_item(x);
  draw_last_item(gamma);

  const op::Segments segments{batch, pixels, channels};
  const op::Window window{batch, side, side, channels, 3, 2, 1, side / 2, side / 2};
  run_ends(2, op::BatchNormMoments{segments, x, out(moments)});
  run_ends(2, op::BatchNorm{segments, 1e-5, 0.1, true, x, moments, gamma, gamma, x, {}, {}, out(y), mask, saved});
  run_ends(side, op::MaxPool{window, y, out(pooled), winner});
  run_ends(side, op::MaxPoolGrad{window, pooled, winner, out(dy)});
  run_ends(2, op::BatchNormGradSums{segments, dy, x, x, saved, mask, out(sums), {}});
  run_ends(2, op::BatchNormGrad{segments, false, dy, x, saved, mask, gamma, sums, out(dx), out(dgamma), out(dbeta)});
  run_ends(64, op::Binary{op::Binary::Kind::add, batch * count, dx, x, out(sum)});
  run_ends(64, op::Cast{batch * count, sum, out(wide)});
  run_ends(1, op::MeanPool{batch, pixels, channels, sum, out(mean)});
  run_ends(1, op::MeanPoolGrad{batch, pixels, channels, mean, out(y)});
  run_ends(64, op::Slice{batch, count, 0, count, y, out(dy)});
  return last_items({&pooled, &dx, &wide, &dy});
}

// The same through a transformer's kernels whose blocks each keep to a few rows.
Items last_tokens_results(int64_t batch, bool tensor_cores) {
  constexpr int64_t tokens = 20, heads = 2, dim = 128, count = tokens * dim;
  constexpr DType bf16 = DType::bf16, f32 = DType::f32;
  const SparseTensor qkv(batch, 3 * count, bf16), y(batch, count, bf16), log_sums(batch, heads * tokens, f32);
  const SparseTensor dqkv(batch, 3 * count, bf16), x(batch, count, f32), normed(batch, count, bf16), gamma(1, dim, f32);
  for (const SparseTensor* tensor : {&qkv, &x, &gamma}) draw_last_item(*tensor);

  const op::AttentionShape shape{batch, tokens, tokens, heads, dim / heads};
  const op::AttentionGrad gradient{shape, normed, qkv, y, log_sums, out(dqkv)};
  const SparseTensor scratch(1, static_cast<int64_t>(cuda::scratch_bytes(gradient, cuda::DeviceTraits{})), DType::u8);
  const cuda::Launch launch{.scratch = scratch.last_item().data(), .device = {.tensor_cores = tensor_cores}};
  run_ends(heads, op::Attention{shape, qkv, out(y), log_sums}, launch);
  run_ends(2, op::AddNorm{batch * tokens, dim, 1e-6, x, {tokens, y}, gamma, gamma, x, normed});
  run_ends(heads, gradient, launch);
  return last_items({&y, &normed, &dqkv});
}

TEST_CASE("an image past element 2^32 gets the same results as it does alone") {
  const bool same_bits = last_image_results(33000) == last_image_results(1);
  CHECK(same_bits);
}

TEST_CASE("the tokens of an image past element 2^32 get the same results as they do alone") {
  for (const bool tensor_cores : {true, false}) {
    const bool same_bits = last_tokens_results(1'700'000, tensor_cores) == last_tokens_results(1, tensor_cores);
    CHECK(same_bits);
  }
}

}  // namespace
}  // namespace tacit
