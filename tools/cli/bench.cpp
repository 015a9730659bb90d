// Times what training runs, the way the scripts of benchmarks/peer time PyTorch.
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <ctime>

#include "dist/together.h"
#include "engine/ops.h"
#include "engine/random.h"
#include "tools/cli/bench_loader.h"
#include "tools/cli/command.h"
#include "tools/cli/json_output.h"
#include "tools/cli/workloads.h"
#include "train/profile.h"
#include "train/step_runner.h"
#include "train/trainer.h"
#include "weights/frozen_encoder.h"

namespace tacit::cli {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

struct Timing {
  int64_t samples;
  int steps_per_sample;  // A GPU runs ten between waits, so that launches overlap with work.

  // The median seconds of a step, after two samples that warm up.
  double measure(
      const std::function<void()>& step, const std::function<void()>& wait = [] {}) const {
    std::vector<double> seconds;
    for (int64_t sample = -2; sample < samples; ++sample) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < steps_per_sample; ++i) step();
      wait();
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      if (sample >= 0) seconds.push_back(elapsed.count() / steps_per_sample);
    }
    return median(seconds);
  }
};

struct Measurement {
  double seconds;
  size_t device_bytes = 0;
  double launch_seconds = 0;  // Of the launching thread's own time for a step: not its waits for images or the device.
};

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// `runner` is a Program or a StepRunner, and was compiled for the `profiler` if there is one.
Measurement measure_pipelined(const Timing& timing, const Session& session, const Profiler* profiler,
                              size_t free_before, auto& runner, const auto&... feeds) {
  std::vector<double> launches;
  const double seconds = timing.measure(
      [&] {
        const double start = thread_seconds();
        runner.launch(feeds...);
        launches.push_back(thread_seconds() - start);
        if (runner.in_flight() == 2) runner.collect();
      },
      [&] {
        while (runner.in_flight() > 0) runner.collect();
      });
  if (profiler) report_profile(*profiler, runner.trace(), session, {});
  const Backend& backend = *session.backend;
  return {seconds, backend.asynchronous() ? free_before - std::min(free_before, backend.free_bytes()) : 0,
          median(launches)};
}

Measurement time_training(const Session& session, const Timing& timing, Profiler* profiler, TrainingWorkload workload) {
  const size_t free_before = session.backend->free_bytes();
  const Recipe recipe = resolve_recipe(workload.method, workload.settings, session.world);
  State state(*session.backend);
  const auto learner = recipe.make_learner(state, session.precision);
  StepRunner runner(session, recipe, *learner, state, 0, 0, profiler);
  state.write(state.initial_values(0));
  return measure_pipelined(timing, session, profiler, free_before, runner);
}

// Normalise, InfoNCE against 65,536 keys, and the gradient.
Measurement time_info_nce(const Session& session, const Timing& timing, Profiler* profiler, int64_t batch) {
  const size_t free_before = session.backend->free_bytes();
  State state(*session.backend);
  VariableGroup &vectors = state.add("batch", DType::f32), &queue = state.add("queue", session.precision);
  Graph graph;
  const auto variable = [&](VariableGroup& group, const std::string& name, int64_t rows, Initializer initializer) {
    return graph.variable(group, group.declare(name, {rows, 128}, initializer));
  };
  const Tensor query = variable(vectors, "query", batch, Initializer::normal(1)).with_gradient();
  const Tensor key = variable(vectors, "key", batch, Initializer::unit_rows());
  const Tensor loss =
      mean(info_nce(l2_normalize(query), key, variable(queue, "keys", 65536, Initializer::unit_rows()), 0.2).loss);
  assign(variable(vectors, "gradient", batch, {}), graph.gradients(loss, {query})[0]);
  Program program(graph, {loss}, profiler ? *profiler : *session.backend, session.program);
  session.require_memory(state.bytes() + program.bytes(), [](size_t /*available*/) { return "Lower --batch."; });
  state.write(state.initial_values(0));
  return measure_pipelined(timing, session, profiler, free_before, program, std::vector<Feed>());
}

// What `tacit embed` runs once its images are decoded, with random weights.
Measurement time_embedding(const Session& session, const Timing& timing, Profiler* profiler, int64_t batch) {
  const size_t free_before = session.backend->free_bytes();
  const Model model = embedding_workload();
  const Shape shape{ceil_div(batch, session.world.ranks().count), model.image_size.height, model.image_size.width, 3};
  Graph graph;
  const FrozenEncoder encoder(*session.backend, session.precision, model, {}, embedding_weights());

  Program program(graph, {encoder(graph.input(DType::u8, shape))}, profiler ? *profiler : *session.backend,
                  session.program);
  session.require_memory(program.bytes(), [](size_t /*available*/) { return "Lower --batch."; });
  Array images(DType::u8, shape);
  std::ranges::generate(images.bytes,
                        [noise = Random(0, "bench")]() mutable { return static_cast<std::byte>(noise.bits()); });
  return measure_pipelined(timing, session, profiler, free_before, program, std::vector<Feed>{images});
}

int run_bench(Settings& settings, Watchdog& world, Observer& observer, bool /*json*/) {
  const std::string workload = settings.text("workload");
  const bool loader = workload == "loader-224";
  if (workload.empty()) throw Shared<InputError>("bench needs a workload. See `tacit bench --help`.");
  if (loader && !settings.given("data")) throw Shared<InputError>("loader-224 needs --data. Name a folder of photos.");
  if (loader && settings.flag("profile")) throw Shared<InputError>("loader-224 runs no ops. Leave --profile out.");
  if (loader) settings.give_flag("device", "cpu");
  if (workload != "embed-vits14") require_precision_for_training(settings);

  const Session session(settings, world, observer);
  const bool on_gpu = session.backend->asynchronous();
  const int64_t batch = settings.integer("batch", default_batch(workload, on_gpu));
  const Timing timing{settings.integer("steps", 5), on_gpu ? 10 : 1};
  const std::unique_ptr<Profiler> profiler = open_profiler(settings, session);
  Measurement result{};
  if (loader) {
    const size_t cache = settings.given("cache-mib") ? session.loader.cache_bytes : 0;
    result.seconds = timing.measure(loader_workload(settings.path("data"), batch, cache));
  } else if (workload == "infonce") {
    result = time_info_nce(session, timing, profiler.get(), batch);
  } else if (workload == "embed-vits14") {
    result = time_embedding(session, timing, profiler.get(), batch);
  } else {
    const int64_t groups = settings.integer("bn-groups", default_bn_groups(workload, world.ranks()));
    result = time_training(session, timing, profiler.get(),
                           training_workload(workload, batch, groups, settings.path("data")));
  }

  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  if (world.ranks().rank != 0) return 0;
  Json figures{{"workload", workload},
               {"device", session.backend->name()},
               {"precision", session.precision_name},
               {"compile", nullptr},
               {"batch", batch},
               {"torch", nullptr},
               {"images_per_s", two_decimals(static_cast<double>(batch) / result.seconds)},
               {"peak_rss_mib", usage.ru_maxrss / 1024},
               {"peak_gpu_mib", static_cast<int64_t>(result.device_bytes >> 20)}};
  if (on_gpu) figures["launch_ms"] = two_decimals(1e3 * result.launch_seconds);
  print_json(figures);
  return 0;
}

}  // namespace

Subcommand bench_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {{"bench", "Time a workload, and print one JSON line",
           "  tacit bench moco-r18-32 --precision fp32 --profile\n"
           "  tacit bench loader-224 --data photos/",
           joined({{{.name = "workload",
                     .type = text,
                     .role = launch,
                     .help = "What to time",
                     .choices = {"moco-r18-32", "moco-r50-224", "paws-wrn-32", "infonce", "embed-vits14",
                                 "finetune-vits14", "dino-vits16", "distill-r18", "loader-224"},
                     .positional = true},
                    {"batch", integer, launch, "Images a step, over all ranks", 1},
                    {"steps", integer, launch, "Timings to take the median of (5)", 1},
                    {"bn-groups", integer, launch, "Batch-norm groups (1; for MoCo, one for each rank)", 1},
                    {"data", path, launch, "Photos, for loader-224; a method then trains on them, and not on noise"}},
                   device_settings(),
                   loader_settings(),
                   {profile_setting()}}),
           true},
          run_bench};
}

}  // namespace tacit::cli
