#include "benchmarks/cpu/harness.h"

#include <benchmark/benchmark.h>

#include <chrono>
#include <cmath>

#include "benchmarks/cpu/cpu_peak.h"
#include "engine/array.h"
#include "engine/cpu/cpu_backend.h"
#include "engine/random.h"
#include "kernels/cpu/threads.h"

namespace tacit::cpu_benchmark {
namespace {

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

double measure_flops(DType dtype) {
  return cpu::saturate_multipliers(dtype) / best_seconds([&] { cpu::saturate_multipliers(dtype); });
}

double measure_bandwidth() {
  constexpr int64_t count = 32 << 20;
  Bench bench;
  const In a = bench.operand(f32, count), b = bench.operand(f32, count);
  const op::Binary add{op::Binary::Kind::add, count, a, b, {a}};
  return 3 * count * sizeof(float) / best_seconds(bench.runner(add));
}

// Reports the median run, which a neighbour's bursts disturb less than the mean.
void time_op(benchmark::State& state, Bench& bench, const Op& op, const char* unit, double work, double best_rate) {
  const auto run = bench.runner(op);
  std::vector<double> seconds;
  for ([[maybe_unused]] auto iteration : state) seconds.push_back(seconds_of(run));
  std::ranges::sort(seconds);
  const double rate = work / seconds[seconds.size() / 2];
  state.counters[unit] = std::round(rate / 1e9);
  state.counters["peak%"] = std::round(100 * rate / best_rate);
}

template <class Body>
void register_benchmark(const std::string& name, const Body& body) {
  benchmark::RegisterBenchmark(name.c_str(), body)->Iterations(7)->UseRealTime()->Unit(benchmark::kMillisecond);
}

}  // namespace

Bench::Bench(const TuningRecord& tuning)
    : backend_(make_cpu_backend(alone_, {.threads = cpu::thread_count(), .tuning = tuning})) {}

Operand Bench::draw(DType dtype, int64_t count, double low, double high) {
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
  return {data, dtype};
}

In Bench::indices(int64_t count, const std::function<int64_t(int64_t)>& entry) {
  const Out table = operand<Out>(DType::i32, count);
  for (int64_t i = 0; i < count; ++i) table.as<int32_t>()[i] = static_cast<int32_t>(entry(i));
  return {table};
}

InOut Bench::state(int64_t count) {
  bytes_ += count * sizeof(float);
  return operand<InOut>(f32, count, 0);
}

std::function<void()> Bench::runner(const Op& op) {
  const Kernel kernel = backend_->lower(op);
  void* scratch = buffers_.emplace_back(backend_->allocate(kernel.scratch_bytes)).get();
  kernel.run(op, scratch);
  return [=] { kernel.run(op, scratch); };
}

const Peak& peak() {
  static const Peak measured{measure_bandwidth(), measure_flops(f32), measure_flops(DType::bf16)};
  return measured;
}

void add_stream(const std::string& name, const MakeOp& make) {
  register_benchmark(name, [=](benchmark::State& state) {
    Bench bench;
    const Op op = make(bench);
    time_op(state, bench, op, "GB/s", bench.bytes(), peak().bytes);
  });
}

void add_arithmetic(const std::string& name, DType dtype, double flops, const MakeOp& make,
                    const TuningRecord& tuning) {
  register_benchmark(name, [=](benchmark::State& state) {
    Bench bench(tuning);
    time_op(state, bench, make(bench), "GFLOP/s", flops, dtype == f32 ? peak().fp32_flops : peak().bf16_flops);
  });
}

}  // namespace tacit::cpu_benchmark
