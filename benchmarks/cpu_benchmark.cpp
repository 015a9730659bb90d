// Times single CPU kernels on the shapes of real networks, with all cores or OMP_NUM_THREADS of them.
//
//   cpu_benchmark --benchmark_filter='resnet18/.*/fp32'
//
// `peak%` compares with what this run measured first: multiply-adds in registers, or adding two arrays that are too
// large for the cache. Winograd is credited with a direct convolution's operations, so it can exceed 100.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <chrono>

#include "benchmarks/cpu_peak.h"
#include "engine/array.h"
#include "engine/cpu/algorithms.h"
#include "engine/cpu/cpu_backend.h"
#include "engine/random.h"
#include "kernels/cpu/threads.h"

namespace tacit {
namespace {

// A back end, and operands of random numbers in its memory.
class Bench {
 public:
  explicit Bench(const TuningRecord& tuning = {})
      : backend_(make_cpu_backend(alone_, {.threads = cpu::thread_count(), .tuning = tuning})) {}

  // Uniform between `low` and `high`. Bytes are all ones.
  template <class Role = In>
  Role operand(DType dtype, int64_t count, double low = -1, double high = 1) {
    const size_t size = size_of(dtype);
    std::byte* data = buffers_.emplace_back(backend_->allocate(count * size)).get();
    bytes_ += count * size;
    if (!is_floating(dtype)) {
      std::fill_n(data, count * size, std::byte{1});
    } else {
      Random random(0, "benchmark", buffers_.size());
      std::vector<double> values(std::min<int64_t>(count, 10007));
      for (double& value : values) value = random.uniform(low, high);
      convert(values.data(), DType::f64, data, dtype, values.size());
      for (size_t done = values.size(); done < static_cast<size_t>(count); done += values.size()) {
        std::copy_n(data, std::min(values.size(), count - done) * size, data + done * size);
      }
    }
    Role role;
    static_cast<Operand&>(role) = {data, dtype};
    return role;
  }

  // i32: entry(0), entry(1), ...
  In indices(int64_t count, const std::function<int64_t(int64_t)>& entry) {
    const Out table = operand<Out>(DType::i32, count);
    for (int64_t i = 0; i < count; ++i) table.as<int32_t>()[i] = static_cast<int32_t>(entry(i));
    return {table};
  }

  // State, which is read and written.
  InOut state(int64_t count) {
    bytes_ += count * sizeof(float);
    return operand<InOut>(DType::f32, count, 0);
  }

  // fp32 [rows, width], of which an op moves only `moved` rows.
  template <class Role>
  Role table(int64_t rows, int64_t width, int64_t moved) {
    bytes_ -= (rows - moved) * width * sizeof(float);
    return operand<Role>(DType::f32, rows * width);
  }

  template <class T>
  In copies(int64_t count, const T& value) {
    const Out array = operand<Out>(DType::u8, count * sizeof(T));
    std::fill_n(array.as<T>(), count, value);
    return {array};
  }

  // Of all operands so far.
  double bytes() const { return bytes_; }

  // Has run once already.
  std::function<void()> runner(const Op& op) {
    const Kernel kernel = backend_->lower(op);
    void* scratch = buffers_.emplace_back(backend_->allocate(kernel.scratch_bytes)).get();
    kernel.run(op, scratch);
    return [=] { kernel.run(op, scratch); };
  }

 private:
  SingleProcess alone_;
  std::unique_ptr<Backend> backend_;
  std::vector<Buffer> buffers_;
  double bytes_ = 0;
};

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double best_seconds(const std::function<void()>& work) {
  double best = seconds_of(work);
  for (int run = 0; run < 12; ++run) best = std::min(best, seconds_of(work));
  return best;
}

// Each is a rate per second.
struct Peak {
  double bytes = bandwidth(), fp32_flops = flops(DType::f32), bf16_flops = flops(DType::bf16);

  static double flops(DType dtype) {
    return cpu::saturate_multipliers(dtype) / best_seconds([&] { cpu::saturate_multipliers(dtype); });
  }

  static double bandwidth() {
    constexpr int64_t count = 32 << 20;
    Bench bench;
    const In a = bench.operand(DType::f32, count), b = bench.operand(DType::f32, count);
    const op::Binary add{op::Binary::Kind::add, count, a, b, {a}};
    return 3 * count * sizeof(float) / best_seconds(bench.runner(add));
  }
};

// Reports the median run, which a neighbour's bursts disturb less than the mean.
void time_op(benchmark::State& state, Bench& bench, const Op& op, const char* unit, double work, double peak) {
  const auto run = bench.runner(op);
  std::vector<double> seconds;
  for ([[maybe_unused]] auto iteration : state) seconds.push_back(seconds_of(run));
  std::ranges::sort(seconds);
  const double rate = work / seconds[seconds.size() / 2];
  state.counters[unit] = std::round(rate / 1e9);
  state.counters["peak%"] = std::round(100 * rate / peak);
}

template <class Body>
void add(const std::string& name, const Body& body) {
  benchmark::RegisterBenchmark(name.c_str(), body)->Iterations(7)->UseRealTime()->Unit(benchmark::kMillisecond);
}

struct Layer {
  int64_t side, channels, filters, size, stride;
};

struct Network {
  const char* name;
  int64_t batch, groups;
  std::vector<Layer> layers;
};

std::vector<Layer> resnet18(int64_t width, int64_t side) {
  std::vector<Layer> layers{{side, 3, width, 3, 1}, {side, width, width, 3, 1}};
  for (int stage = 1; stage < 4; ++stage, width *= 2, side = ceil_div(side, 2)) {
    layers.insert(layers.end(), {{side, width, 2 * width, 3, 2},
                                 {side, width, 2 * width, 1, 2},
                                 {ceil_div(side, 2), 2 * width, 2 * width, 3, 1}});
  }
  return layers;
}

std::vector<Layer> resnet50() {
  std::vector<Layer> layers{{224, 3, 64, 7, 2}};
  for (int64_t side = 56, width = 64; side >= 7; side /= 2, width *= 2) {
    if (width > 64) {
      layers.insert(
          layers.end(),
          {{2 * side, 2 * width, width, 1, 1}, {2 * side, width, width, 3, 2}, {2 * side, 2 * width, 4 * width, 1, 2}});
    }
    layers.insert(layers.end(),
                  {{side, 4 * width, width, 1, 1}, {side, width, width, 3, 1}, {side, width, 4 * width, 1, 1}});
  }
  return layers;
}

void add_convolution(const Network& network, const Layer& layer, DType dtype, double peak) {
  const int64_t out = ceil_div(layer.side, layer.stride), filters = layer.filters;
  const op::Window window{network.batch,  layer.side, layer.side, layer.channels, layer.size, layer.stride,
                          layer.size / 2, out,        out};
  const int64_t x = window.batch * layer.side * layer.side * layer.channels, pixels = window.batch * out * out;
  const int64_t w = filters * layer.size * layer.size * layer.channels, y = pixels * filters;
  const auto add_pass = [&](const char* name, auto op, std::array<int64_t, 3> counts, DType result_type) {
    std::get<0>(op.operands()).dtype = dtype;
    for (const std::string_view algorithm : cpu::algorithms_for(op)) {
      add(fmt::format("{}/{}px_{}to{}_{}x{}s{}/{}/{}/{}", network.name, layer.side, layer.channels, filters, layer.size,
                      layer.size, layer.stride, name, name_of(dtype), algorithm),
          [=](benchmark::State& state) {
            Bench bench(TuningRecord{{cpu::problem_name(op), std::string(algorithm)}});
            const decltype(op) placed{window, filters, bench.operand(dtype, counts[0]), bench.operand(dtype, counts[1]),
                                      bench.operand<Out>(result_type, counts[2])};
            time_op(state, bench, placed, "GFLOP/s", 2.0 * pixels * w, peak);
          });
    }
  };
  add_pass("forward", op::Conv{window, filters}, {x, w, y}, dtype);
  if (layer.channels > 3) add_pass("data_grad", op::ConvDataGrad{window, filters}, {y, w, x}, dtype);
  add_pass("weight_grad", op::ConvWeightGrad{window, filters}, {y, x, w}, DType::f32);
}

// For an op that is bound by memory: `make` draws its operands, each of which it must touch once.
void add_stream(const std::string& name, double peak, const std::function<Op(Bench&)>& make) {
  add(name, [=](benchmark::State& state) {
    Bench bench;
    const Op op = make(bench);
    time_op(state, bench, op, "GB/s", bench.bytes(), peak);
  });
}

void add_batch_norm(const Network& network, int64_t side, int64_t channels, DType dtype, double peak) {
  const op::Segments segments{network.groups, network.batch / network.groups * side * side, channels};
  const int64_t count = network.batch * side * side * channels, table = network.groups * 2 * channels;
  const auto name = [&](const char* pass) {
    return fmt::format("{}/{}px_{}_batch_norm/{}/{}", network.name, side, channels, pass, name_of(dtype));
  };
  constexpr DType f32 = DType::f32;
  add_stream(name("moments"), peak, [=](Bench& b) {
    return op::BatchNormMoments{segments, b.operand(dtype, count), b.operand<Out>(f32, table)};
  });
  add_stream(name("normalize"), peak, [=](Bench& b) {
    return op::BatchNorm{.segments = segments,
                         .epsilon = 1e-5,
                         .relu = true,
                         .x = b.operand(dtype, count),
                         .moments = b.operand(f32, table, 0.1),
                         .gamma = b.operand(f32, channels),
                         .beta = b.operand(f32, channels),
                         .residual = b.operand(dtype, count),
                         .y = b.operand<Out>(dtype, count),
                         .mask = b.operand<OptionalOut>(DType::u8, count / 8)};
  });
  add_stream(name("grad_sums"), peak, [=](Bench& b) {
    return op::BatchNormGradSums{.segments = segments,
                                 .dy = b.operand(dtype, count),
                                 .x = b.operand(dtype, count),
                                 .saved = b.operand(f32, table),
                                 .mask = b.operand(DType::u8, count / 8),
                                 .sums = b.operand<Out>(f32, table)};
  });
  add_stream(name("grad"), peak, [=](Bench& b) {
    return op::BatchNormGrad{segments,
                             false,
                             b.operand(dtype, count),
                             b.operand(dtype, count),
                             b.operand(f32, table),
                             b.operand(DType::u8, count / 8),
                             b.operand(f32, channels),
                             b.operand(f32, table),
                             b.operand<Out>(dtype, count),
                             b.operand<Out>(f32, channels),
                             b.operand<Out>(f32, channels)};
  });
}

void add_max_pool(DType dtype, double peak) {
  const op::Window window{32, 112, 112, 64, 3, 2, 1, 56, 56};
  constexpr int64_t x = 32 * 112 * 112 * 64, y = x / 4;
  add_stream(fmt::format("resnet50/max_pool/forward/{}", name_of(dtype)), peak, [=](Bench& b) {
    return op::MaxPool{window, b.operand(dtype, x), b.operand<Out>(dtype, y), b.operand<OptionalOut>(DType::u8, y)};
  });
  add_stream(fmt::format("resnet50/max_pool/grad/{}", name_of(dtype)), peak, [=](Bench& b) {
    return op::MaxPoolGrad{window, b.operand(dtype, y), b.operand(DType::u8, y), b.operand<Out>(dtype, x)};
  });
}

// The ends of ResNet-50, at a batch of 256.
void add_pixels_and_pooling(DType dtype, double peak) {
  constexpr int64_t batch = 256, pixels = batch * 224 * 224, features = batch * 2048;
  const auto add_op = [&](const char* name, const std::function<Op(Bench&)>& make) {
    add_stream(fmt::format("resnet50/{}/{}", name, name_of(dtype)), peak, make);
  };
  add_op("standardize", [=](Bench& b) {
    return op::Standardize{pixels, {1, 2, 3}, {}, b.operand(DType::u8, 3 * pixels), b.operand<Out>(dtype, 3 * pixels)};
  });
  add_op("mean_pool/forward", [=](Bench& b) {
    return op::MeanPool{batch, 49, 2048, b.operand(dtype, 49 * features), b.operand<Out>(DType::f32, features)};
  });
  add_op("mean_pool/grad", [=](Bench& b) {
    return op::MeanPoolGrad{batch, 49, 2048, b.operand(DType::f32, features), b.operand<Out>(dtype, 49 * features)};
  });
  add_op("sgd_with_follower", [=](Bench& b) {
    constexpr int64_t count = 28'000'000;
    const auto copy = [&] { return dtype == DType::f32 ? InOut() : b.operand<InOut>(dtype, count); };
    return op::Sgd{.count = count,
                   .momentum = 0.9,
                   .weight_decay = 1e-4,
                   .follower_momentum = 0.999,
                   .nesterov = true,
                   .gradient = b.operand(DType::f32, count),
                   .rate = b.operand(DType::f32, 1, 0, 0.01),
                   .w = b.state(count),
                   .v = b.state(count),
                   .follower = b.state(count),
                   .w_copy = copy(),
                   .follower_copy = copy(),
                   .squared_norm = b.operand<Out>(DType::f32, 1)};
  });
}

constexpr int64_t plain_count = 16 << 20;  // Matrices of 64 MiB, which no cache holds.

void add_plain_ops(double peak) {
  constexpr DType f32 = DType::f32;
  constexpr int64_t count = plain_count, width = 128, rows = count / width;
  const auto add_op = [&](const std::string& name, const std::function<Op(Bench&)>& make) {
    add_stream("plain/" + name, peak, make);
  };
  const auto x = [](Bench& b, int64_t elements = plain_count) { return b.operand(f32, elements, 0.1); };
  const auto y = [](Bench& b, int64_t elements = plain_count) { return b.operand<Out>(f32, elements); };
  const auto order = [](Bench& b) { return b.indices(rows, [](int64_t i) { return i * 389 % rows; }); };

  using enum op::Unary::Kind;
  for (const auto& unary :
       {std::pair{"affine", affine}, {"exp", exp}, {"log", log}, {"sqrt", sqrt}, {"tanh", tanh}, {"relu", relu}}) {
    add_op(unary.first, [=](Bench& b) { return op::Unary{unary.second, count, 2, 1, x(b), y(b)}; });
  }
  using enum op::Binary::Kind;
  for (const auto& binary : {std::pair{"multiply", multiply}, {"divide", divide}, {"greater", greater}}) {
    add_op(binary.first, [=](Bench& b) { return op::Binary{binary.second, count, x(b), x(b), y(b)}; });
  }
  add_op("fill", [=](Bench& b) { return op::Fill{count, 1, y(b)}; });
  add_op("cast", [=](Bench& b) { return op::Cast{count, x(b), b.operand<Out>(DType::bf16, count)}; });
  add_op("row_max", [=](Bench& b) { return op::Reduce{op::Reduce::Kind::max, rows, width, 1, x(b), y(b, rows)}; });
  add_op("column_sum", [=](Bench& b) { return op::Reduce{op::Reduce::Kind::sum, 1, rows, width, x(b), y(b, width)}; });
  add_op("broadcast", [=](Bench& b) { return op::Broadcast{rows, width, 1, x(b, rows), y(b)}; });
  add_op("slice", [=](Bench& b) { return op::Slice{rows, width, 1, width - 2, x(b), y(b)}; });
  add_op("concat", [=](Bench& b) { return op::Concat{rows, width, width, x(b), x(b), y(b, 2 * count)}; });
  add_op("gather_rows", [=](Bench& b) { return op::GatherRows{rows, width, x(b), order(b), y(b)}; });
  add_op("scatter_add_rows", [=](Bench& b) { return op::ScatterAddRows{rows, width, rows, x(b), order(b), y(b)}; });
  add_op("l2_normalize", [=](Bench& b) { return op::L2Normalize{rows, width, x(b), y(b)}; });
  add_op("l2_normalize_grad", [=](Bench& b) { return op::L2NormalizeGrad{rows, width, x(b), x(b), x(b, rows), y(b)}; });
  add_op("all_finite", [=](Bench& b) { return op::AllFinite{count, x(b), y(b, 1)}; });
  add_op("assign", [=](Bench& b) { return op::Assign{count, x(b), {}, {y(b)}}; });
  add_op("queue_push", [=](Bench& b) {
    const In position = b.indices(1, [](int64_t /*i*/) { return rows / 2; });
    return op::QueuePush{rows, width, rows, x(b), {}, {y(b)}, {{position}}};
  });
}

// A step's 1,024 labelled embeddings, among 100,000 classes. These are too small to reach the peak.
void add_embeddings(const Peak& peak) {
  constexpr DType f32 = DType::f32;
  constexpr int64_t rows = 1024, width = 512, count = rows * width, runs = 7;
  constexpr op::TablePart part{0, 100000, width};
  const auto labels = [](Bench& b) { return b.indices(rows, [](int64_t i) { return i / 4 * 389; }); };
  add_stream("identity/look_up_rows", peak.bytes, [=](Bench& b) {
    return op::LookUpRows{part, rows, b.table<In>(part.rows, width, rows), labels(b), b.operand<Out>(f32, count)};
  });
  add_stream("identity/add_to_rows", peak.bytes, [=](Bench& b) {
    return op::AddToRows{part, rows, b.operand(f32, count), labels(b), {}, b.table<InOut>(part.rows, width, 2 * rows)};
  });
  add_stream("identity/margin_loss", peak.bytes, [=](Bench& b) {
    return op::MarginLoss{.rows = rows,
                          .runs = runs,
                          .margin = {op::Margin::Kind::angle, 64, 0.5},
                          .sums = b.operand(f32, runs * rows * 3, 0.01, 0.1),
                          .loss = b.operand<Out>(f32, rows),
                          .correct = b.operand<Out>(f32, rows),
                          .own = b.operand<Out>(f32, rows),
                          .slopes = b.operand<Out>(f32, 4 * rows)};
  });
  add("identity/hardest_pairs", [=](benchmark::State& state) {
    Bench b;
    const op::HardestPairs op{.rows = rows,
                              .width = width,
                              .anchors = rows,
                              .x = b.operand(f32, count),
                              .labels = labels(b),
                              .index = b.operand<Out>(DType::i32, 2 * rows),
                              .found = b.operand<Out>(f32, 2 * rows)};
    time_op(state, b, op, "GFLOP/s", 3.0 * rows * count, peak.fp32_flops);
  });
}

// 64 views of 224 pixels, from one source of 336. Colour and blur are bound by arithmetic.
void add_views(double peak) {
  constexpr int32_t rows = 64, side = 224, source = 336;
  constexpr ViewPlan resized{.row_bytes = 3 * source, .x = {source, 0, source}, .y = {source, 0, source}};
  ViewPlan coloured = resized, blurred = resized;
  using enum ColorStep::Kind;
  coloured.color = {{{brightness, 1.2F}, {contrast, 0.8F}, {saturation, 1.3F}, {hue, 0.05F}}};
  coloured.color_steps = 4;
  blurred.blur_sigma = 2;
  for (const auto& view : {std::pair{"resize", resized}, {"colour", coloured}, {"blur", blurred}}) {
    add_stream(fmt::format("views/{}", view.first), peak, [=](Bench& b) {
      return op::RenderViews{.rows = rows,
                             .height = side,
                             .width = side,
                             .pixels = b.operand(DType::u8, int64_t{3} * source * source),
                             .plans = b.copies(rows, view.second),
                             .views = b.operand<Out>(DType::u8, int64_t{3} * rows * side * side)};
    });
  }
}

void add_info_nce(DType dtype, double peak) {
  add(fmt::format("info_nce/256x65536/{}", name_of(dtype)), [=](benchmark::State& state) {
    constexpr int64_t rows = 256, width = 128, keys = 65536;
    Bench b;
    const auto near_unit = [&](DType type, int64_t count) { return b.operand(type, count * width, -0.15, 0.15); };
    const op::InfoNce op{rows,
                         width,
                         keys,
                         0.2,
                         near_unit(DType::f32, rows),
                         near_unit(DType::f32, rows),
                         near_unit(dtype, keys),
                         b.operand<Out>(DType::f32, rows),
                         b.operand<Out>(DType::f32, rows),
                         b.operand<Out>(DType::f32, rows * width)};
    time_op(state, b, op, "GFLOP/s", 4.0 * rows * width * keys, peak);
  });
}

void add_bias(int64_t side, int64_t channels, DType dtype, double peak) {
  const int64_t rows = 256 * side * side, count = rows * channels;
  const auto name = [&](const char* pass) {
    return fmt::format("bias/{}px_{}/{}/{}", side, channels, pass, name_of(dtype));
  };
  add_stream(name("forward"), peak, [=](Bench& b) {
    return op::Bias{.rows = rows,
                    .channels = channels,
                    .activation = op::Activation::relu,
                    .x = b.operand(dtype, count),
                    .bias = b.operand(DType::f32, channels),
                    .residual = b.operand(dtype, count),
                    .y = b.operand<Out>(dtype, count)};
  });
  add_stream(name("grad"), peak, [=](Bench& b) {
    return op::BiasGrad{.rows = rows,
                        .channels = channels,
                        .dy = b.operand(dtype, count),
                        .dbias = b.operand<Out>(DType::f32, channels)};
  });
}

// Support j has the class j % classes, as in PAWS.
void add_soft_labels(int64_t rows, int64_t supports, int64_t classes, double peak) {
  constexpr DType f32 = DType::f32;
  const op::SoftAssignParams votes{rows, supports, classes, 0.1, 0.1, -1};
  const int64_t each = supports / classes;
  const auto add_op = [&](const char* name, const std::function<Op(Bench&)>& make) {
    add_stream(fmt::format("soft_labels/{}x{}_{}/{}", rows, supports, classes, name), peak, make);
  };
  const auto p = [=](Bench& b) { return b.operand(f32, rows * classes, 0.01); };
  const auto result = [=](Bench& b) { return b.operand<Out>(f32, rows * classes); };
  add_op("assign", [=](Bench& b) {
    return op::SoftAssign{votes, b.operand(f32, rows * supports),
                          b.indices(supports, [=](int64_t i) { return i % each * classes + i / each; }),
                          b.indices(classes + 1, [=](int64_t k) { return k * each; }), result(b)};
  });
  add_op("assign_grad", [=](Bench& b) {
    return op::SoftAssignGrad{.votes = votes,
                              .dp = p(b),
                              .p = p(b),
                              .cosines = b.operand(f32, rows * supports),
                              .saved = b.operand(f32, 2 * rows, 1, 1),
                              .labels = b.indices(supports, [=](int64_t j) { return j % classes; }),
                              .dcosines = b.operand<Out>(f32, rows * supports)};
  });
  add_op("sharpen", [=](Bench& b) { return op::Sharpen{rows, classes, 0.25, p(b), result(b)}; });
  add_op("sharpen_grad", [=](Bench& b) { return op::SharpenGrad{rows, classes, 0.25, p(b), p(b), p(b), result(b)}; });
  add_op("cross_entropy", [=](Bench& b) {
    return op::CrossEntropy{rows, classes, p(b), p(b), b.operand<Out>(f32, rows)};
  });
  add_op("cross_entropy_grad",
         [=](Bench& b) { return op::CrossEntropyGrad{rows, classes, b.operand(f32, rows), p(b), p(b), result(b)}; });
  add_op("me_max", [=](Bench& b) {
    return op::MeMax{rows, classes, b.operand(f32, classes, 0), {}, b.operand<Out>(f32, 1)};
  });
  add_op("me_max_grad", [=](Bench& b) {
    return op::MeMaxGrad{rows, rows, classes, b.operand(f32, 1), b.operand(f32, classes, 0), {}, result(b)};
  });
}

// SphereNet's first stage on faces of 112 by 96 pixels, and 256 rows of 100,000 classes.
void add_identity(DType dtype, double peak) {
  constexpr DType f32 = DType::f32;
  constexpr int64_t pixels = 64 * 56 * 48, channels = 64, rows = 256, classes = 100000;
  const auto add_op = [&](const char* name, const std::function<Op(Bench&)>& make) {
    add_stream(fmt::format("identity/{}/{}", name, name_of(dtype)), peak, make);
  };
  const auto map = [=](Bench& b) { return b.operand(dtype, pixels * channels); };
  const auto result = [=](Bench& b) { return b.operand<Out>(dtype, pixels * channels); };
  add_op("prelu", [=](Bench& b) {
    return op::Prelu{pixels, channels, map(b), {}, b.operand(f32, channels), map(b), result(b)};
  });
  add_op("prelu_grad", [=](Bench& b) {
    return op::PreluGrad{
        pixels, channels, map(b), map(b), {}, b.operand(f32, channels), result(b), b.operand<Out>(f32, 2 * channels)};
  });

  constexpr op::ClassColumns columns{rows, classes, 0, classes};
  const auto labels = [](Bench& b) { return b.indices(rows, [](int64_t i) { return i * 389; }); };
  add_op("margin_grad", [=](Bench& b) {
    return op::MarginGrad{columns,
                          16,
                          b.operand(f32, rows * classes),
                          labels(b),
                          b.operand(f32, 4 * rows, 1, 1),
                          b.operand(f32, rows),
                          b.operand<Out>(dtype, rows * classes)};
  });
  if (dtype != f32) return;
  add_op("margin_sums", [=](Bench& b) {
    return op::MarginSums{columns, 16, b.operand(f32, rows * classes), labels(b),
                          b.operand<Out>(f32, columns.runs() * rows * 3)};
  });
}

// The last level of a U-Net on 8 images of 384 by 256 pixels, and the losses on its features.
void add_dense(double peak) {
  constexpr DType f32 = DType::f32;
  constexpr int64_t batch = 8, height = 384, width = 256, pixels = batch * height * width, channels = 16;
  constexpr int64_t count = pixels * channels, centres = op::GeodesicTerms::centres, points = 4096;
  const auto add_op = [&](const std::string& name, const std::function<Op(Bench&)>& make) {
    add_stream("dense/" + name, peak, make);
  };
  constexpr op::Upsampling half{batch, height / 2, width / 2, 2 * channels, channels};
  for (const DType type : {f32, DType::bf16}) {
    add_op(fmt::format("upsample_concat/{}", name_of(type)), [=](Bench& b) {
      return op::UpsampleConcat{half, b.operand(type, count / 2), b.operand(type, count),
                                b.operand<Out>(type, 3 * count)};
    });
    add_op(fmt::format("upsample_concat_grad/{}", name_of(type)), [=](Bench& b) {
      return op::UpsampleConcatGrad{half, b.operand(type, 3 * count), b.operand<Out>(type, count / 2),
                                    b.operand<Out>(type, count)};
    });
  }

  constexpr op::Lookup lookup{batch, height, width, channels, points};
  const auto places = [](Bench& b) { return b.operand(f32, 2 * batch * points, 0, width); };
  add_op("bilinear", [=](Bench& b) {
    return op::Bilinear{lookup, b.table<In>(pixels, channels, 4 * batch * points), places(b),
                        b.operand<Out>(f32, batch * points * channels)};
  });
  add_op("bilinear_grad", [=](Bench& b) {
    return op::BilinearGrad{lookup, b.operand(f32, batch * points * channels), places(b), b.operand<Out>(f32, count)};
  });

  constexpr op::GeodesicTerms terms{batch, height * width, channels};
  const auto features = [](Bench& b, int64_t rows) { return b.operand(f32, rows * channels, -0.4, 0.4); };
  const auto geodesics = [](Bench& b) { return b.operand(f32, pixels * centres, 0); };
  add_op("geodesic", [=](Bench& b) {
    return op::DenseGeodesic{terms, features(b, pixels), features(b, batch * centres), geodesics(b),
                             b.operand<Out>(f32, 2 * batch)};
  });
  add_op("geodesic_grad", [=](Bench& b) {
    return op::DenseGeodesicGrad{terms,
                                 b.operand(f32, 2 * batch),
                                 features(b, pixels),
                                 features(b, batch * centres),
                                 geodesics(b),
                                 b.operand<Out>(f32, count),
                                 b.operand<Out>(f32, batch * centres * channels)};
  });
}

// 26 million weights, about as many as ResNet-50 has, in 200 equal tensors.
void add_optimizers(double peak) {
  constexpr DType f32 = DType::f32;
  constexpr int64_t tensors = 200, each = 16, count = tensors * each * op::Chunks::longest;
  const auto chunks = [](Bench& b) {
    return op::Chunks{
        tensors * each, tensors,
        b.indices(tensors * each + 1, [](int64_t i) { return i * op::Chunks::longest / op::Chunks::grain; }),
        b.indices(tensors * each, [](int64_t i) { return i / each; }),
        b.indices(tensors + 1, [](int64_t i) { return i * each; })};
  };
  add_stream("optimizer/trust_ratios", peak, [=](Bench& b) {
    return op::TrustRatios{.chunks = chunks(b),
                           .w = b.operand(f32, count),
                           .gradient = b.operand(f32, count),
                           .rules = b.operand(f32, 3 * tensors, 0),
                           .trust = b.operand(f32, tensors, 0),
                           .scaled_rules = b.operand<Out>(f32, 3 * tensors),
                           .summary = b.operand<Out>(f32, 4)};
  });
  for (const bool adam : {false, true}) {
    add_stream(adam ? "optimizer/adam" : "optimizer/sgd", peak, [=](Bench& b) {
      return op::Optimize{.kind = adam ? op::Optimize::Kind::adam : op::Optimize::Kind::sgd_rate_inside,
                          .chunks = chunks(b),
                          .momentum = 0.9,
                          .second_momentum = 0.999,
                          .epsilon = 1e-8,
                          .gradient = b.operand(f32, count),
                          .rules = b.operand(f32, 3 * tensors, 0),
                          .rate = b.operand(f32, 1, 0),
                          .steps = b.operand(f32, 1, 0),
                          .w = b.state(count),
                          .v = b.state(count),
                          .u = adam ? b.state(count) : InOut()};
    });
  }
}

void add_all(const Peak& peak) {
  const std::vector<Network> networks{{"resnet18", 128, 1, resnet18(64, 32)},
                                      {"narrow32", 256, 4, resnet18(16, 32)},
                                      {"narrow28", 256, 4, resnet18(16, 28)},
                                      {"resnet50", 32, 1, resnet50()}};
  add_plain_ops(peak.bytes);
  add_embeddings(peak);
  add_views(peak.bytes);
  add_dense(peak.bytes);
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const double flops = dtype == DType::f32 ? peak.fp32_flops : peak.bf16_flops;
    for (const Network& network : networks) {
      for (const Layer& layer : network.layers) {
        add_convolution(network, layer, dtype, flops);
        if (layer.channels == layer.filters) add_batch_norm(network, layer.side, layer.filters, dtype, peak.bytes);
      }
    }
    add_max_pool(dtype, peak.bytes);
    add_pixels_and_pooling(dtype, peak.bytes);
    add_info_nce(dtype, flops);
    add_bias(32, 32, dtype, peak.bytes);
    add_bias(8, 128, dtype, peak.bytes);
    add_identity(dtype, peak.bytes);
  }
  add_soft_labels(512, 6720, 960, peak.bytes);
  add_soft_labels(2048, 1280, 10, peak.bytes);
  add_optimizers(peak.bytes);
}

}  // namespace
}  // namespace tacit

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const tacit::Peak peak;
  for (const auto& [name, rate] :
       {std::pair{"fp32 GFLOP/s", peak.fp32_flops}, {"bf16 GFLOP/s", peak.bf16_flops}, {"GB/s", peak.bytes}}) {
    benchmark::AddCustomContext(fmt::format("peak {}", name), fmt::format("{:.0f}", rate / 1e9));
  }
  tacit::add_all(peak);
  benchmark::RunSpecifiedBenchmarks();
}
