#include "train/recipes/probe.h"

#include <fmt/core.h>

#include <chrono>

#include "dist/together.h"
#include "train/evaluate/linear_fit.h"
#include "train/monitor/scores.h"
#include "train/recipes/batch.h"
#include "train/recipes/supervised.h"
#include "train/run_record.h"
#include "train/weights.h"

namespace tacit {
namespace {

constexpr int64_t published_batch = 256, published_epochs = 100;
constexpr double published_rate = 30;
constexpr int64_t fast_epochs = 30, fewest_fast_steps = 500, fast_rows_per_rank = 64;

Recipe standard_recipe(Settings& settings, const SupervisedTask& task, Ranks ranks) {
  const int64_t batch = resolve_batch(settings, published_batch, task.data.train.get(), ranks, INT64_MAX);
  const RateSchedule schedule{
      .decay = RateSchedule::Decay::steps,
      .peak = settings.real("lr", published_rate * static_cast<double>(batch) / published_batch),
      .epochs = settings.integer("epochs", published_epochs),
      .steps_per_epoch = task.steps_per_epoch(batch),
      .drops = {60, 70, 80, 90}};
  Recipe recipe = supervised_recipe(
      task, {{task.model.image_size, RandomCrop{0.08}, 0.5}, batch, schedule, {}, true},
      fmt::format("probe   standard protocol: frozen trunk, batch {}, rate {:g}, {} epochs of {} steps", batch,
                  schedule.peak, schedule.epochs, schedule.steps_per_epoch));
  recipe.score_epochs = settings.integer("score-epochs", 1);
  return recipe;
}

// One rank fits the layer, so the ranks need not divide its batch.
Recipe fast_recipe(Settings& settings, const SupervisedTask& task) {
  for (const char* name : {"fake", "max-steps"}) {
    if (settings.given(name)) throw InputError(fmt::format("--{} is for the standard probe. Leave out --fast.", name));
  }
  const int64_t batch = resolve_batch(settings, published_batch, task.data.train.get(), {}, INT64_MAX);
  const int64_t steps_per_epoch = task.steps_per_epoch(batch);
  const RateSchedule schedule{
      .decay = RateSchedule::Decay::cosine,
      .peak = settings.given("lr") ? settings.real("lr", 0) : 0,
      .epochs = settings.integer("epochs", std::max(fast_epochs, ceil_div(fewest_fast_steps, steps_per_epoch))),
      .steps_per_epoch = steps_per_epoch};
  return supervised_recipe(
      task, {task.model.centre_view(), batch, schedule, {}, true},
      fmt::format("probe   fast protocol: cached, standardised features without augmentation, batch {}, {} epochs\n"
                  "        its accuracy is not comparable with the standard protocol's, or with published figures",
                  batch, schedule.epochs));
}

Recipe resolve_probe(Settings& settings, const Splits& data, Ranks ranks) {
  const SupervisedTask task = SupervisedTask::resolve(settings, data);
  return settings.flag("fast") ? fast_recipe(settings, task) : standard_recipe(settings, task, ranks);
}

// Batch by batch, so that only rank 0 ever holds them all.
Features features_on_first_rank(Communicator& world, FeatureExtractor extractor, int64_t images) {
  Features all{.width = extractor.width()};
  const bool keeps = world.ranks().rank == 0;
  all.values.reserve(keeps ? images * all.width : 0);
  extractor.run([&](const Features& mine) {
    const Features batch = gather_features(world, mine);
    if (keeps) all.append(batch);
  });
  return all;
}

void note_trials(const LinearFit& fit, Observer& observer) {
  if (fit.trials.empty()) return observer.note(fmt::format("rate    {:g}, with no other tried", fit.rate));
  observer.note(fmt::format("rate    top-1 on {} held-out training images", fit.held_out));
  for (const RateTrial& trial : fit.trials) {
    observer.note(fmt::format("{:<7g} {:6.2f}%{}", trial.rate, trial.top1, trial.rate == fit.rate ? "  chosen" : ""));
  }
}

}  // namespace

Method probe_method() {
  SettingSpecs specs = supervised_settings();
  specs.push_back({"fast", SettingSpec::Type::flag, SettingSpec::Role::result,
                   "Another protocol: cache and standardise the features, and choose the rate on held-out images"});
  return {.name = "probe", .settings = specs, .resolve = resolve_probe, .start_flag = "load"};
}

FastProbeResult fast_probe(Settings& settings, Communicator& world, Observer& observer) {
  if (settings.flag("profile")) throw Shared<InputError>("--fast takes no steps for --profile to time. Leave one out.");
  const Method method = probe_method();
  StartingWeights trunk = load_starting_weights(settings, method.start_flag, world, observer);
  const Recipe recipe = resolve_recipe(method, settings, world);
  const auto seed = static_cast<uint64_t>(settings.integer("seed", 0));
  RunRecord record(method, recipe, settings, world, observer, std::move(trunk));
  const Session session(settings, world, observer);
  const Model& model = recipe.model;
  const Dataset& images = *recipe.data.train;
  const ClassifierHead head{std::ssize(recipe.classes)};

  State state(*session.backend);
  const Parameters encoder(state, "encoder", DType::f32);
  {
    Graph graph;  // Traced to declare the variables.
    const Scope scope(graph, encoder, {.training = false});
    head(scope, model.features(scope, graph.input(DType::u8, {1, model.image_size.height, model.image_size.width, 3})));
  }
  record.restore(state, seed);
  for (const std::string& line : recipe.data.notes) observer.note(line);
  for (const std::string& line : recipe.summary) observer.note(line);
  record.begin(settings, session, {"loss"});

  const auto start = std::chrono::steady_clock::now();
  const Features features =
      features_on_first_rank(world, {session, model, encoder, recipe.data.train, fast_rows_per_rank}, images.size());
  const std::chrono::duration<double> extraction = std::chrono::steady_clock::now() - start;

  LinearFit fit;
  NamedArrays arrays;
  together(world, [&] {
    if (world.ranks().rank != 0) return;
    LinearFitOptions options{.batch = recipe.batch(), .steps = recipe.schedule.total_steps(), .seed = seed};
    if (settings.given("lr")) options.rates = {recipe.schedule.peak};
    fit = fit_linear_layer(session, features, images, options);
    note_trials(fit, observer);
    arrays = state.read();
    arrays.at("encoder.classifier.weight") = fit.weight;
    arrays.at("encoder.classifier.bias") = fit.bias;
  });
  broadcast(world, arrays);
  state.write(arrays);
  record.save(state, recipe.schedule.total_steps(), fit.loss);

  TrainingResult result{.step = recipe.schedule.total_steps(),
                        .loss = fit.loss,
                        .images_per_s = static_cast<double>(images.size()) / extraction.count(),
                        .checkpoint = latest_checkpoint_in(record.path())};
  if (has_labels(recipe.data.val)) {
    const auto val = labelled_sample(recipe.data.val);
    const auto predictions = predictions_of(world, {session, model, encoder, val, fast_rows_per_rank, head});
    result.scores = accuracy_of(predictions, recipe.classes, *val).scores();
  }
  result.scores.insert(result.scores.end(), {{"train_top1", fit.top1}, {"train_top5", fit.top5}});
  record.log(result.scores, result.step);
  tell_scores(observer, result.scores, "by the fast protocol");
  tell_parts(observer, result.scores);
  return {result, fit.rate};
}

}  // namespace tacit
