#include "tools/selftest/selftest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <future>
#include <set>

#include "engine/error.h"
#include "engine/reference/reference_backend.h"
#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "tools/cli/json_output.h"
#include "tools/cli/workloads.h"
#include "tools/selftest/convolutions.h"

namespace tacit::cli {
namespace {

// "engine 65 2=3 14=0" gives "engine 65".
std::string without_knobs(const std::string& algorithm) {
  const size_t knob = algorithm.find('=');
  return knob == std::string::npos ? algorithm : algorithm.substr(0, algorithm.rfind(' ', knob));
}

// Names each case before it runs, so that a hang or a crash has a name.
class SelfTest {
 public:
  SelfTest(Settings& settings, Console& console)
      : every_precision_(!settings.given("precision") || settings.text("precision") == "auto"),
        filter_(settings.given("filter") ? settings.text("filter") : ""),
        console_(console),
        session_(settings, alone_, console) {
    session_.program.reuse_memory = !settings.flag("no-reuse");
    console.note(fmt::format("{} ({}) against the reference", device().name(), device().description()));
  }

  Backend& device() const { return *session_.backend; }

  void check_ops(bool quick) {
    for (const DType precision : {DType::f32, DType::bf16, DType::f16}) {
      if (every_precision_ ? !device().supports(precision) : precision != session_.precision) continue;
      const std::string precision_name = every_precision_ ? name_of(precision) : session_.precision_name;
      const bool mixed_only = is_tf32() || (every_precision_ && precision != DType::f32);
      double worst = 0;
      for (const selftest::Case& op_case : selftest::op_cases()) {
        if ((op_case.large && quick) || (mixed_only && !op_case.mixed_precision) || !is_wanted(op_case.name)) continue;
        attempt(fmt::format("{}, {}", op_case.name, precision_name), [&](const std::string& name) {
          const double error = selftest::error_against_reference(op_case, device(), precision, session_.program, 2);
          worst = std::max(worst, error);
          judge(name, error, tolerance(precision));
        });
      }
      console_.note(fmt::format("{}: largest relative error {:.2g}, of {:g} allowed", precision_name, worst,
                                tolerance(precision)));
    }
  }

  void check_convolutions(const std::string& workload, int64_t batch) {
    if (batch % 2 != 0) throw InputError(fmt::format("--batch is {}, and must be even here.", batch));
    const auto reference = make_reference_backend(alone_);
    State state(*reference);
    std::vector<selftest::ConvLayer> layers = selftest::distinct_convolutions(
        gpu_step(training_workload(workload, batch, 1, {}), state, {}, session_.precision, {}));
    std::erase_if(layers, [&](const selftest::ConvLayer& layer) { return !is_wanted(layer.name()); });
    std::vector<std::future<selftest::ConvCheck>> checks;
    checks.reserve(layers.size());
    for (const selftest::ConvLayer& layer : layers) {
      checks.push_back(std::async(std::launch::async, [&] { return selftest::ConvCheck(layer, session_.precision); }));
    }

    const double allowed = tolerance(session_.precision);
    std::map<std::string, std::set<std::string>> used;
    for (size_t i = 0; i < layers.size(); ++i) {
      attempt(fmt::format("{}, {}", layers[i].name(), session_.precision_name), [&](const std::string& name) {
        const bool coarse = allowed > selftest::tolerance(DType::f32);
        for (const auto& [pass, algorithm, error] : checks[i].get().run(device(), session_.program, coarse)) {
          console_.note(fmt::format("  {:<15}  {:7.1e}  {}", pass, error, algorithm));
          judge(fmt::format("{}, {} by {}", name, pass, algorithm), error, allowed);
          used[pass].insert(without_knobs(algorithm));
        }
      });
    }
    for (const auto& [pass, algorithms] : used) console_.note(fmt::format("{}: {}", pass, fmt::join(algorithms, ", ")));
  }

  int64_t passed = 0, failed = 0;

 private:
  bool is_tf32() const { return session_.precision_name == "tf32"; }
  // TF32 has fp16's digits.
  double tolerance(DType precision) const { return selftest::tolerance(is_tf32() ? DType::f16 : precision); }
  bool is_wanted(const std::string& name) const { return name.find(filter_) != std::string::npos; }

  void attempt(const std::string& name, const std::function<void(const std::string& name)>& run) {
    console_.note(name);
    try {
      run(name);
    } catch (const std::exception& error) {
      fail(name, error.what());
    }
  }

  void judge(const std::string& name, double error, double allowed) {
    if (!(error <= allowed)) return fail(name, fmt::format("relative error {:.2g}", error));
    ++passed;
  }

  void fail(const std::string& name, const std::string& fault) {
    ++failed;
    console_.note(fmt::format("FAILED {}: {}", name, fault));
  }

  bool every_precision_;
  std::string filter_;
  SingleProcess alone_;
  Console& console_;
  Session session_;
};

int run_selftest(Settings& settings, Watchdog& /*world*/, Observer& /*observer*/, bool json) {
  if (settings.given("batch") && !settings.given("convolutions")) {
    throw InputError("--batch is for --convolutions. Give that too, or leave it out.");
  }
  Console console({});
  SelfTest test(settings, console);
  if (settings.given("convolutions")) {
    const std::string workload = settings.text("convolutions");
    test.check_convolutions(workload, settings.integer("batch", default_batch(workload, test.device().asynchronous())));
  } else {
    test.check_ops(settings.flag("quick"));
  }
  if (test.passed + test.failed == 0) {
    throw InputError(fmt::format("--filter \"{}\" is in the name of no case. Leave it out to see them all.",
                                 settings.text("filter")));
  }
  console.note(fmt::format("{} passed, {} failed", test.passed, test.failed));
  if (json) print_json({{"device", test.device().name()}, {"passed", test.passed}, {"failed", test.failed}});
  return test.failed == 0 ? 0 : 1;
}

}  // namespace

Subcommand selftest_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {{"selftest", "Check every op on this machine's device against the reference",
           "  tacit selftest\n"
           "  tacit selftest --device cuda --precision bf16 --filter 'batch norm'\n"
           "  tacit selftest --convolutions moco-r50-224 --batch 256",
           joined({{{"quick", flag, launch, "Leave out the large cases"},
                    {"filter", text, launch, "Run only the cases whose names hold this text"},
                    {"no-reuse", flag, launch, "Give each tensor an allocation of its own, for a memory checker"},
                    {.name = "convolutions",
                     .type = text,
                     .role = launch,
                     .help = "Instead check the three passes of each of this workload's, and list their algorithms",
                     .choices = {"moco-r18-32", "moco-r50-224", "paws-wrn-32", "finetune-vits14"}},
                    {"batch", integer, launch, "For --convolutions; by default as in `tacit bench`", 2}},
                   device_settings()})},
          run_selftest};
}

}  // namespace tacit::cli
