// Training in the caller's loop.
#include "train/trainer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "api/custom_step.h"
#include "api/host.h"
#include "dist/together.h"
#include "io/outputs.h"
#include "tacit/train.h"
#include "train/step_runner.h"
#include "weights/start.h"

namespace tacit::v2 {
namespace {

tacit::Settings settings_with_defaults(const Method& method, const Settings& given) {
  SettingSpecs specs = custom_settings(method);
  std::erase_if(specs, [](const SettingSpec& spec) { return spec.name == "bands" || spec.name == "pixel-range"; });
  const std::set<std::string> shared{"seed", "init", "bn-groups"};
  for (const SettingSpec& spec : training_settings({})) {
    if (shared.contains(spec.name)) specs.push_back(spec);
  }
  tacit::Settings settings = settings_from(joined({specs, device_settings()}), given);
  require_precision_for_training(settings);
  give_defaults(method, settings);
  return settings;
}

std::vector<Shape> view_shapes(const Batch& batch) {
  require_argument(!batch.views.empty(), "batch.views", "must hold a view or more");
  std::vector<Shape> shapes;
  for (const Images& view : batch.views) {
    const std::string name = fmt::format("batch.views[{}]", shapes.size());
    require_images(view, name);
    require_argument(is_rgb(view), name, "must be 8-bit RGB");
    require_argument(view.count == batch.views[0].count, name, "must have as many images as the first");
    shapes.push_back({view.count, view.height, view.width, 3});
  }
  return shapes;
}

// A step for batches of one shape, and the state that it trains.
struct CompiledStep {
  CompiledStep(const Session& session, const CustomPlan& plan, const std::vector<Shape>& shapes)
      : shapes(shapes),
        state(*session.backend),
        model(plan.task.model.spec()),
        student(state, session.precision, plan.task.descent),
        graph(session.world.ranks()) {
    std::vector<tacit::Tensor> views;
    views.reserve(shapes.size());
    for (const Shape& shape : shapes) views.push_back(graph.input(DType::u8, shape));
    const tacit::Tensor rate = graph.input(DType::f32, {});
    tacit::Tensor labels;
    const auto labels_below = [&](int64_t limit) {
      classes = std::min(classes.value_or(limit), limit);
      return labels ? labels : labels = graph.input(DType::i32, {shapes[0][0]});
    };
    const NamedTensors losses = trace_custom_loss(plan, student, views, labels_below);
    const Update update = student.minimize(losses.front().second, rate, [&](const ValueSchedule& schedule) {
      schedules.push_back(schedule);
      return graph.input(DType::f32, {});
    });
    const tacit::Tensor metrics = pack_metrics({losses, update}, metric_names);
    program.emplace(graph, std::vector{metrics}, *session.backend, session.program);
  }

  Metrics run(const Batch& batch, double rate, double progress) {
    std::vector<Feed> feeds;
    feeds.reserve(batch.views.size() + 2 + schedules.size());
    for (const Images& view : batch.views) feeds.emplace_back(view.pixels);
    feeds.emplace_back(std::span<const double>(&rate, 1));
    if (classes) {
      const auto known = [&](int32_t label) { return label >= 0 && label < *classes; };
      require_argument(std::ssize(batch.labels) == shapes[0][0] && std::ranges::all_of(batch.labels, known),
                       "batch.labels", fmt::format("must hold a class from 0 to {} for each image", *classes - 1));
      feeds.emplace_back(std::span(batch.labels));
    }
    std::vector<double> scheduled(schedules.size());
    for (size_t i = 0; i < schedules.size(); ++i)
      feeds.emplace_back(std::span<const double>(&(scheduled[i] = schedules[i](progress)), 1));
    const std::vector<double> packed = program->run(feeds)[0].values<double>();
    Metrics metrics;
    for (size_t i = 0; i < metric_names.size(); ++i) metrics[metric_names[i]] = packed[i + 1];
    return metrics;
  }

  std::vector<Shape> shapes;
  State state;
  ModelSpec model;
  Student student;
  Graph graph;
  std::vector<ValueSchedule> schedules;  // Of the graph's last inputs.
  std::optional<int64_t> classes;        // If the loss reads labels.
  std::vector<std::string> metric_names;
  std::optional<Program> program;
};

// A run's checkpoints also name its data.
bool was_saved_by_a_trainer(const std::filesystem::path& file) try {
  const Checkpoint saved = Checkpoint::unpack(read_safetensors(file), file);
  return saved.method.starts_with(custom_method_prefix) && saved.data.empty();
} catch (const InputError&) {
  return false;
}

}  // namespace

struct Trainer::Impl {
  Impl(const Method& method, const Settings& given, const Context& context)
      : method(method),
        settings(settings_with_defaults(method, given)),
        host(context),
        session(settings, host.world(), host),
        start(load_starting_weights(settings, "init", host.world(), host)) {}

  void compile(const std::vector<Shape>& shapes) {
    Communicator& world = host.world();
    const Shape& first = shapes.front();
    const ImageSize size{static_cast<int>(first[1]), static_cast<int>(first[2])};
    tacit::Settings sized = settings;  // A step that fails leaves the size open.
    sized.give("image-size", to_string(size), "the first batch's size");
    const CustomPlan plan(method, sized, Model::resolve(sized, {}), first[0] * world.ranks().count);
    auto made = std::make_unique<CompiledStep>(session, plan, shapes);
    session.require_memory(made->state.bytes() + made->program->bytes(), [](size_t) { return "Use a smaller batch."; });
    const int64_t seed = sized.integer("seed", 0);
    NamedArrays arrays;
    together(world, [&] {
      if (world.ranks().rank == 0) arrays = start.initial_values(made->state, seed);
    });
    broadcast(world, arrays);
    made->state.write(arrays);
    compiled = std::move(made);
    settings = std::move(sized);
    start = {};
  }

  Method method;
  tacit::Settings settings;
  Host host;
  Session session;
  StartingWeights start;  // Until the first step.
  std::unique_ptr<CompiledStep> compiled;
  int64_t steps = 0;
  double loss = 0;
};

Trainer::Trainer(const Method& method, const Settings& settings, const Context& context)
    : impl_(std::make_unique<Impl>(method, settings, context)) {}

Trainer::~Trainer() = default;

Metrics Trainer::step(const Batch& batch, double rate) { return step(batch, rate, 0); }

Metrics Trainer::step(const Batch& batch, double rate, double progress) {
  require_argument(progress >= 0 && progress <= 1, "progress", "must be from 0 to 1");
  require_argument(std::isfinite(rate) && rate >= 0, "rate", "must be a number of at least 0");
  const std::vector<Shape> shapes = view_shapes(batch);
  if (!impl_->compiled) impl_->compile(shapes);
  require_argument(shapes == impl_->compiled->shapes, "batch.views", "must have the shapes of the first step's");
  Metrics metrics = impl_->compiled->run(batch, rate, progress);
  ++impl_->steps;
  impl_->loss = metrics.at("loss");
  return metrics;
}

void Trainer::save(const std::filesystem::path& file) const {
  if (!impl_->compiled) throw std::invalid_argument("there are no weights to save before the first step.");
  if (impl_->host.world().ranks().rank != 0) return;
  Checkpoint checkpoint{.method = std::string(custom_method_prefix) + impl_->method.name,
                        .step = impl_->steps,
                        .loss = impl_->loss,
                        .settings = impl_->settings.identity(),
                        .tensors = impl_->compiled->state.read(),
                        .model = impl_->compiled->model};
  Outputs out("file name", {{file, was_saved_by_a_trainer}});
  write_safetensors(out[0], std::move(checkpoint).pack());
  out.commit();
}

}  // namespace tacit::v2
