// Dense correspondence: a feature for every pixel.
#include <fmt/core.h>

#include "data/pairs/pair_batch.h"
#include "engine/error.h"
#include "methods/common/batch.h"
#include "methods/dense/pair_sets.h"
#include "methods/dense/scorer.h"
#include "models/geo_feature_net.h"
#include "models/local_feature_net.h"
#include "objectives/dense.h"
#include "weights/model.h"

namespace tacit {
namespace {

using enum SettingSpec::Type;
using enum SettingSpec::Role;

constexpr int64_t pairs_a_step = 4, endless_steps_per_epoch = 1000;

struct RateDefaults {
  int64_t steps;
  const char* schedule;
  double piecewise_rate, cycle_rate;
};
constexpr RateDefaults published{2'000'000, "piecewise", 1e-4, 4e-4}, on_a_cpu{1000, "one-cycle", 1e-3, 3e-3};
constexpr RateDefaults of_local_network{6000, "one-cycle", 2e-3, 8e-3};
constexpr double default_temperature = 0.05;

class DenseLearner final : public Learner {
 public:
  struct Plan {
    ModelSpec model;
    DenseOptions losses;     // Of a geo network,
    double temperature = 0;  // and of a local one.
    PairStream stream;
    std::optional<PairProtocol> protocol;
  };

  DenseLearner(State& state, DType precision, Plan plan)
      : plan_(std::move(plan)),
        parameters_(state, "encoder", precision),
        optimizer_(state, parameters_, {.kind = OptimizerOptions::Kind::adam}) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    const auto labels = inputs.prepared(
        [stream = plan_.stream, ranks = rate.graph().ranks()](int64_t step) { return stream.at(step, ranks); });
    const PyramidEncoder net = pixel_network(plan_.model);
    const NamedTensors losses = plan_.stream.contrasts
                                    ? contrastive_loss(net, parameters_, plan_.temperature, ContrastBatch::of(labels))
                                    : dense_losses(net, parameters_, plan_.losses, DenseBatch::of(labels));
    return {losses, optimizer_.minimize(losses.front().second, {rate})};
  }

  Scores score(const Session& session) const override {
    if (!plan_.protocol) return {};
    PixelEncoder encoder(session, plan_.model, parameters_.state->read());
    return plan_.protocol->score(session, encoder);
  }

  Scores baselines(const Session& session) const override {
    return plan_.protocol ? plan_.protocol->baselines(session) : Scores();
  }

  NamedArrays pictures(const Session& session) const override {
    if (!plan_.protocol) return {};
    PixelEncoder encoder(session, plan_.model, parameters_.state->read());
    NamedArrays arrays;
    for (auto& [name, picture] : plan_.protocol->pictures(session, encoder))
      arrays["match_" + name] = std::move(picture);
    return arrays;
  }

 private:
  Plan plan_;
  Parameters parameters_;
  Optimizer optimizer_;
};

SettingSpec widths_setting() {
  return {.name = "widths",
          .type = text,
          .role = result,
          .help = "Of local layers (16,32,32), or of geo's stem and levels (as many of 16,32,64,96,128,128,196 as fit)",
          .min = 1,
          .max = 4096,
          .several = true};
}

std::vector<int64_t> resolve_widths(Settings& settings, const std::vector<int64_t>& fallback) {
  std::vector<int64_t> widths = settings.list("widths", fallback);
  if (widths.size() < 2 || widths.size() > 13) {
    throw InputError(settings.origin("widths") + " must be 2 to 13 numbers, as in 16,32,64,96,128.");
  }
  return widths;
}

// By default the deepest map keeps 4 pixels a side, as the published network's does.
GeoFeatureNet network_for(Settings& settings, ImageSize size) {
  GeoFeatureNet fitting;
  while (fitting.levels() > 1 && std::min(size.height, size.width) >> fitting.levels() < 4) fitting.widths.pop_back();
  GeoFeatureNet net{resolve_widths(settings, fitting.widths)};
  if (size.reduced(1 << net.levels()).pixels() == 1) {
    throw InputError(fmt::format("{} halves an image of {} to one pixel, which instance norm erases. Give fewer.",
                                 settings.origin("widths"), to_string(size)));
  }
  return net;
}

std::string weight_setting(std::string_view loss) {
  std::string name = fmt::format("{}-weight", loss);
  std::ranges::replace(name, '_', '-');
  return name;
}

DenseOptions resolve_dense_losses(Settings& settings, const GeoFeatureNet& net, bool geodesics) {
  DenseOptions losses;
  for (size_t i = 0; i < losses.weights.size(); ++i) {
    const std::string name = weight_setting(dense_loss_names[i]);
    const bool possible = geodesics || i < 2;
    losses.weights[i] = settings.real(name, possible ? losses.weights[i] : 0);
    if (!possible && losses.weights[i] > 0) {
      throw InputError(settings.origin(name) + " needs pairs with geodesics. Leave it out.");
    }
  }
  if (std::ranges::max(losses.weights) == 0) throw InputError("every loss has a weight of 0. Raise one.");

  std::vector<double> levels{1};
  if (settings.flag("pyramid")) levels = {1, 0.125, 0.0625};
  levels.resize(std::min<size_t>(levels.size(), net.levels()));
  losses.level_weights = settings.list("level-weights", levels);
  if (losses.level_weights.empty() || std::ssize(losses.level_weights) > net.levels()) {
    throw InputError(fmt::format("{} must be 1 to {} numbers, as the network has that many levels.",
                                 settings.origin("level-weights"), net.levels()));
  }
  return losses;
}

// Refuses the settings of the other network's losses.
void refuse_other_losses(const Settings& settings, bool local) {
  std::vector<std::string> names{"temperature"};
  if (local) {
    names = {"pyramid", "level-weights"};
    std::ranges::transform(dense_loss_names, std::back_inserter(names), weight_setting);
  }
  for (const std::string& name : names) {
    if (!settings.given(name)) continue;
    throw InputError(fmt::format("{} needs --network {}.", settings.origin(name), local ? "geo" : "local"));
  }
}

RateSchedule resolve_step_schedule(Settings& settings, const RateDefaults& defaults, int64_t steps_per_epoch) {
  const bool by_epochs = settings.given("epochs") && !settings.given_as_flag("steps");
  const int64_t steps =
      by_epochs ? settings.integer("epochs", 0) * steps_per_epoch : settings.integer("steps", defaults.steps);
  const bool cycle = settings.text("schedule", defaults.schedule) == "one-cycle";
  RateSchedule schedule{.decay = cycle ? RateSchedule::Decay::one_cycle : RateSchedule::Decay::piecewise,
                        .peak = settings.real("lr", cycle ? defaults.cycle_rate : defaults.piecewise_rate),
                        .epochs = ceil_div(steps, steps_per_epoch),
                        .steps_per_epoch = steps_per_epoch,
                        .steps = steps,
                        .start_steps = settings.integer("start-steps", 0)};
  for (const std::string name : {"cycle-steps", "drop-steps", "drop-factor"}) {
    if (!settings.given(name) || cycle == (name == "cycle-steps")) continue;
    throw InputError(fmt::format("{} needs --schedule {}.", settings.origin(name), cycle ? "piecewise" : "one-cycle"));
  }
  if (cycle) {
    schedule.cycle_steps = settings.integer("cycle-steps", std::max<int64_t>(steps - schedule.start_steps, 1));
  } else {
    schedule.drop_steps = settings.list<int64_t>("drop-steps", {400'000, 600'000, 800'000, 1'000'000, 1'200'000});
    schedule.drop_factor = settings.real("drop-factor", 0.8);
  }
  return schedule;
}

ModelSpec dense_model(Settings& settings, bool local, ImageSize size) {
  ModelSpec model{
      .arch = std::string(local ? LocalFeatureNet::name : "GeoFeatureNet"),
      .widths = local ? resolve_widths(settings, LocalFeatureNet().widths) : network_for(settings, size).widths,
      .image_size = size,
      .statistics_name = "signed",
      .pixel_statistics = GeoFeatureNet().pixel_statistics,
      .whole_image = true,
      .output = ModelSpec::Output::pixels};
  resolve_pixels(model, settings);
  return model;
}

Recipe resolve_dense(Settings& settings, const Splits& /*data*/, Ranks ranks) {
  if (settings.given("bn-groups")) throw InputError("dense has no batch norm. Leave out --bn-groups.");
  DensePairs pairs = open_dense_pairs(settings);
  const int64_t count = pairs.train->size();
  const int64_t batch = resolve_batch(settings, std::min(pairs_a_step, count), nullptr, ranks, pairs_a_step);
  if (batch > count) {
    throw InputError(fmt::format("--batch {} is larger than the data, which has {} pairs. Lower it.", batch, count));
  }

  const bool local = pairs.protocol.local;
  refuse_other_losses(settings, local);
  DenseLearner::Plan plan{.model = dense_model(settings, local, pairs.train->image_size())};
  plan.stream = {
      .pairs = pairs.train,
      .batch = batch,
      .seed = static_cast<uint64_t>(settings.integer("seed", 0)),
      .geodesics = !settings.flag("no-geodesics") && pairs.train->has_geodesics() && !local,
      .augment = !settings.flag("no-augment") && !pairs.relit,
      .gain = for_pixels_of(plan.model, {.effects = {ColorJitter{.probability = 1, .brightness = 0.2}}}).gain,
      .contrasts = local};
  if (local) {
    plan.temperature = settings.real("temperature", default_temperature);
  } else {
    plan.losses = resolve_dense_losses(settings, {plan.model.widths}, plan.stream.geodesics);
  }
  const RateDefaults& defaults = local ? of_local_network : wants_gpu(settings) ? published : on_a_cpu;
  const RateSchedule schedule =
      resolve_step_schedule(settings, defaults, pairs.endless ? endless_steps_per_epoch : count / batch);

  std::vector<std::string> summary = pairs.notes;
  summary.insert(summary.end(), {"data    " + pairs.description, "model   " + plan.model.description(),
                                 fmt::format("train   {} pairs a step{}, Adam at rate {:g}, {}, {} steps", batch,
                                             plan.stream.geodesics || local ? "" : " without geodesics", schedule.peak,
                                             settings.identity().at("schedule"), schedule.steps)});
  Recipe::OwnData own{.batch = batch};
  if (!settings.flag("fake")) {
    plan.protocol = pairs.protocol;
    own.fingerprint = fmt::format("{:016x}", pairs.train->fingerprint());
  }
  return {.schedule = schedule,
          .summary = summary,
          .make_learner = [plan](State& state,
                                 DType precision) { return std::make_unique<DenseLearner>(state, precision, plan); },
          .model = plan.model,
          .how_scored = settings.flag("fake") ? "" : pairs.how_scored,
          .score_steps = settings.integer("score-steps", 2000),
          .own_data = own};
}

}  // namespace

Method dense_method() {
  SettingSpecs specs = pair_settings();
  specs.insert(specs.end(), {widths_setting(), statistics_setting()});
  for (size_t i = 0; i < dense_loss_names.size(); ++i) {
    specs.push_back({weight_setting(dense_loss_names[i]), real, result,
                     fmt::format("Of that loss ({:g})", DenseOptions().weights[i])});
  }
  specs.insert(
      specs.end(),
      {{"temperature", real, result, fmt::format("Of a local network's loss ({:g})", default_temperature), 1e-4},
       {"pyramid", flag, result, "Take the losses on two coarser levels too, weighted 0.125 and 0.0625"},
       {.name = "level-weights",
        .type = text,
        .role = result,
        .help = "Take them on so many levels with these weights, finest first",
        .several = true},
       {"no-augment", flag, result, "Leave the colours as they are"},
       {.name = "schedule",
        .type = text,
        .role = result,
        .help = "Of the rate; default: one-cycle, or piecewise for geo on a GPU",
        .choices = {"piecewise", "one-cycle"}},
       {"start-steps", integer, result, "The schedule counts from this step, and holds its first rate until then (0)"},
       {"cycle-steps", integer, result, "The length of the one cycle; default: the rest of the run", 1},
       {.name = "drop-steps",
        .type = text,
        .role = result,
        .help = "After which the piecewise rate drops (400000,600000,800000,1000000,1200000)",
        .several = true},
       {"drop-factor", real, result, "Multiplies the rate at each drop (0.8)", 0, 1},
       {"score-steps", integer, execution, "Score after every so many steps (2000); 0 scores only at the ends"}});
  Method method{{.name = "dense",
                 .settings = specs,
                 .resolve = resolve_dense,
                 .open = [](Settings&) { return Splits(); },
                 .own_images = images_of_dense_pairs,
                 .explain = explain_error}};
  method.summary = "Learn a feature for every pixel, from photographs or from pairs with known correspondence";
  method.examples =
      "  tacit dense --data photos/\n"
      "  tacit dense --synthetic\n"
      "  tacit dense --data pairs/filename_list.txt --val held-out/ --low-resolution --ranks 4";
  method.help = {{"data", "Photographs, a list or folder of pairs with their flow, or Middlebury, Sintel or KITTI"},
                 {"val", "Pairs or photographs to score on; default: held-out ones, or the first pairs of --data"},
                 {"batch", "Pairs a step, over all ranks (4)"},
                 {"steps", "The length of the run; default: 6000, or for geo 1000, and 2000000 on a GPU"},
                 {"init", "A run or a checkpoint of `tacit dense` that a new run starts from"},
                 {"bn-groups", "Does not apply: the network has no batch norm"}};
  method.reads_pairs = true;
  method.evaluation_settings = {
      {"flow-scale", real, launch, "For a dense run: turns the files' flow into pixels; default: the run's", 1e-6}};
  method.scorer = dense_scorer;
  method.pictures = dense_pictures;
  return method;
}

}  // namespace tacit
