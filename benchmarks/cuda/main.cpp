// Checks and times each CUDA kernel and collective. Exit status: 0 all right, 1 a wrong result or a
// failure, 2 bad arguments, 77 no usable GPU.
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "dist/world.h"
#include "engine/devices.h"
#include "engine/error.h"
#include "engine/reference/reference_backend.h"
#include "engine/work.h"
#include "timer.h"
#include "workloads.h"

namespace tacit::bench {
namespace {

constexpr Speedups one_stream{.second_stream = false};  // A step is timed alone.

// A workload as a program, which has been run once.
class Trial {
 public:
  Trial(const Workload& workload, int64_t batch, DType precision, Ranks ranks, Backend& backend)
      : graph_(ranks),
        inputs_(graph_, precision),
        program_(graph_, ends_of(workload.trace({inputs_, batch})), backend,
                 {.reuse_memory = false, .speedups = one_stream}),
        results_(program_.run({inputs_.arrays.begin(), inputs_.arrays.end()})) {}

  double error_against(const Trial& expected) const {
    double worst = 0;
    for (size_t i = 0; i < results_.size(); ++i) {
      worst = std::max(worst, selftest::relative_error(results_[i], expected.results_[i]));
    }
    return worst;
  }

  // Each operand once, and state twice. A push touches only as much of its queue as it has keys.
  double bytes_moved(const Op& op) const {
    if (const auto* push = std::get_if<op::QueuePush>(&op)) {
      return static_cast<double>(push->rows * push->width * (sizeof(float) + size_of(push->queue.dtype)));
    }
    size_t bytes = 0;
    for_each_operand(op, [&](const Operand& operand, Access access) {
      const bool read_and_written = access == Access::update && !std::holds_alternative<op::Assign>(op);
      bytes += program_.trace().values[operand.value].count * size_of(operand.dtype) * (read_and_written ? 2 : 1);
    });
    return static_cast<double>(bytes);
  }

 private:
  static std::vector<Tensor> ends_of(std::vector<Tensor> tensors) {
    for (Tensor& tensor : tensors) {
      tensor = gather_rows(stop_gradient(tensor), std::vector<int32_t>{0, static_cast<int32_t>(tensor.size(0) - 1)});
    }
    return tensors;
  }

  Graph graph_;
  selftest::Inputs inputs_;
  Program program_;
  std::vector<Array> results_;
};

class Report {
 public:
  Report(Communicator& communicator, Backend& device, int64_t batch)
      : ranks_(communicator.ranks()),
        reference_(make_reference_backend(communicator)),
        timer_(device, batch << 20, static_cast<int>(ceil_div(batch, 3))),
        batch_(batch) {
    print(
        fmt::format("{}, {}, batch {}, {} rank(s). Shares are of the two ceilings, measured first.\n"
                    "{:<23} {:<26} {:>9} {:>11} {:>18} {:>6}",
                    device.description(), name_of(device.best_precision()), batch, ranks_.count, "op", "for each image",
                    "error", "time", "rate", "share"));
  }

  // Whether its results were right.
  bool add(const Workload& workload) {
    const DType precision = timer_.best_precision();
    const Trial trial(workload, batch_, precision, ranks_, timer_);
    const double error = trial.error_against(Trial(workload, 2 * ranks_.count, precision, ranks_, *reference_));
    const bool right = error <= selftest::tolerance(precision);
    for (const std::string& name : workload.ops) {
      const Schedule::Step& step = largest_step(trial, name);
      print(fmt::format("{:<23} {:<26} {:9.1e} {}", name, workload.shape, error, right ? speed(trial, step) : "WRONG"));
    }
    return right;
  }

 private:
  const Schedule::Step& largest_step(const Trial& trial, const std::string& name) const {
    const Schedule::Step* largest = nullptr;
    for (const Schedule::Step& step : timer_.steps()) {
      if (name_of(step.op) != name) continue;
      if (largest == nullptr || trial.bytes_moved(step.op) > trial.bytes_moved(largest->op)) largest = &step;
    }
    if (largest == nullptr) throw std::logic_error("the workload holds no " + name);
    return *largest;
  }

  std::string speed(const Trial& trial, const Schedule::Step& step) {
    const double seconds = timer_.seconds(step), flops = static_cast<double>(flops_of(step.op));
    if (seconds <= 0) return "too short to time";
    const double rate = flops > 0 ? flops / seconds / 1e12 : trial.bytes_moved(step.op) / seconds / 1e9;
    double& ceiling = flops > 0 ? best_tflops_ : best_gigabytes_per_s_;
    if (ceiling == 0) ceiling = rate;
    return fmt::format("{:8.1f} us {:10.1f} {:<7} {:5.0f}%", seconds * 1e6, rate, flops > 0 ? "TFLOP/s" : "GB/s",
                       100 * rate / ceiling);
  }

  void print(const std::string& line) const {
    if (ranks_.rank != 0) return;
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  Ranks ranks_;
  std::unique_ptr<Backend> reference_;
  Timer timer_;
  int64_t batch_;
  double best_tflops_ = 0, best_gigabytes_per_s_ = 0;
};

int run(Communicator& communicator, const std::vector<std::string>& arguments) {
  const int ranks = communicator.ranks().count;
  char* rest = nullptr;
  const int64_t batch = arguments.empty() ? round_up(256, 2 * ranks) : std::strtoll(arguments[0].c_str(), &rest, 10);
  const bool is_number = rest == nullptr || *rest == 0;
  if (arguments.size() > 2 || !is_number || batch <= 0 || batch % (2 * ranks) != 0) {
    fmt::print(stderr, "usage: tacit-cuda-bench [BATCH [OP]], with BATCH a multiple of {} (default 256)\n", 2 * ranks);
    return 2;
  }
  std::vector<Workload> chosen = workloads(batch);
  if (arguments.size() == 2) {
    std::erase_if(chosen, [&](const Workload& each) { return std::ranges::count(each.ops, arguments[1]) == 0; });
    if (chosen.empty()) {
      fmt::print(stderr, "There is no op named {}. Use a name from the first column of a whole run.\n", arguments[1]);
      return 2;
    }
  }
  chosen.insert(chosen.begin(), {copy_ceiling(), product_ceiling(batch)});

  std::unique_ptr<Backend> device;
  try {
    device = load_cuda_backend(communicator, {.speedups = one_stream});
  } catch (const InputError& error) {
    fmt::print(stderr, "No usable GPU, so nothing was timed: {}\n", error.what());
    return 77;
  }
  Report report(communicator, *device, batch);
  bool right = true;
  for (const Workload& workload : chosen) right &= report.add(workload);
  return right ? 0 : 1;
}

}  // namespace
}  // namespace tacit::bench

int main(int argc, char** argv) {
  std::unique_ptr<tacit::Communicator> world;
  try {
    world = tacit::join_world();
    return tacit::bench::run(*world, {argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tacit-cuda-bench: %s\n", error.what());
    if (world) world->abort(1);
    return 1;
  }
}
