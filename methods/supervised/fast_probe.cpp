#include "methods/supervised/fast_probe.h"

#include <fmt/core.h>

#include <chrono>

#include "dist/together.h"
#include "evaluate/classifier.h"
#include "evaluate/linear_fit.h"
#include "run/scores.h"
#include "train/run_record.h"
#include "train/trainer.h"

namespace tacit {
namespace {

constexpr int64_t fast_rows_per_rank = 64;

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

void note_rates(const LinearFit& fit, Observer& observer) {
  if (fit.rates_tried.empty()) return observer.note(fmt::format("rate    {:g}, with no other tried", fit.rate));
  observer.note(fmt::format("rate    top-1 on {} held-out training images", fit.held_out));
  for (const RateScore& tried : fit.rates_tried) {
    observer.note(fmt::format("{:<7g} {:6.2f}%{}", tried.rate, tried.top1, tried.rate == fit.rate ? "  chosen" : ""));
  }
}

}  // namespace

TrainingResult fast_probe(const Trainable& probe, Settings& settings, Communicator& world, Observer& observer) {
  if (settings.flag("profile")) throw Shared<InputError>("--fast takes no steps for --profile to time. Leave one out.");
  StartingWeights trunk = load_starting_weights(settings, probe.start_flag, world, observer);
  const Recipe recipe = recipe_of_launch(probe, trunk, settings, world, observer);
  const auto seed = static_cast<uint64_t>(settings.integer("seed", 0));
  RunRecord record(probe, recipe, settings, world, observer, std::move(trunk));
  const Session session(settings, world, observer);
  const Model model(recipe.model);
  const Dataset& images = *recipe.data.train;
  const Head& head = model.classifier;

  State state(*session.backend);
  const Parameters encoder(state, "encoder", DType::f32);
  {
    Graph graph;  // Traced to declare the variables.
    const Scope scope(graph, encoder, {.training = false});
    head(scope, model.features(scope, model.input(graph, 1)));
  }
  record.restore(state, seed);
  for (const std::string& line : recipe.data.notes) observer.note(line);
  tell_recipe(recipe, true, observer);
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
    note_rates(fit, observer);
    arrays = state.read();
    arrays.at("encoder.classifier.weight") = fit.weight;
    arrays.at("encoder.classifier.bias") = fit.bias;
  });
  broadcast(world, arrays);
  for (double* figure : {&fit.loss, &fit.top1, &fit.top5, &fit.rate}) {
    world.broadcast(std::as_writable_bytes(std::span(figure, 1)), 0);
  }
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
  observer.note("the layer is saved in " + result.checkpoint.string());
  result.details = {{"lr", fit.rate}};
  return result;
}

}  // namespace tacit
