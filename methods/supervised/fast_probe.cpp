#include "methods/supervised/fast_probe.h"

#include <fmt/core.h>

#include <chrono>

#include "dist/together.h"
#include "evaluate/embedder.h"
#include "evaluate/feature_file.h"
#include "evaluate/feature_store.h"
#include "evaluate/linear_fit.h"
#include "io/json.h"
#include "io/outputs.h"
#include "methods/common/batch.h"
#include "methods/common/labels.h"
#include "run/same_data.h"
#include "run/scores.h"
#include "train/run_record.h"
#include "train/trainer.h"

namespace tacit {
namespace {

constexpr const char* layer_classes_key = "tacit_classes";

void note_rates(const LinearFit& fit, Observer& observer) {
  if (fit.rates_tried.empty()) return observer.note(fmt::format("rate    {:g}, with no other tried", fit.rate));
  observer.note(fmt::format("rate    top-1 on {} held-out training images", fit.held_out));
  for (const RateScore& tried : fit.rates_tried) {
    observer.note(fmt::format("{:<7g} {:6.2f}%{}", tried.rate, tried.top1, tried.rate == fit.rate ? "  chosen" : ""));
  }
}

bool is_layer_file(const std::filesystem::path& path) try {
  return read_safetensors(path).metadata.contains(layer_classes_key);
} catch (const InputError&) {
  return false;
}

struct ProbeFit {
  LinearFit layer;
  TrainingResult result;
};

// Rank 0 fits the layer, and all get it.
ProbeFit fit_probe(const Embedder& embedder, const DatasetPtr& images, const FastSchedule& fast, Settings& settings) {
  const Session& session = embedder.session();
  const auto start = std::chrono::steady_clock::now();
  const Features features = embedder.features_on_first_rank({images});
  const std::chrono::duration<double> extraction = std::chrono::steady_clock::now() - start;

  LinearFit fit;
  together(session.world, [&] {
    if (session.world.ranks().rank != 0) return;
    LinearFitOptions options{.batch = fast.batch,
                             .steps = fast.schedule.total_steps(),
                             .seed = static_cast<uint64_t>(settings.integer("seed", 0))};
    if (settings.given("lr")) options.rates = {fast.schedule.peak};
    fit = fit_linear_layer(session, features, *images, options);
    note_rates(fit, session.observer);
  });
  NamedArrays arrays{{"weight", fit.weight}, {"bias", fit.bias}};
  broadcast(session.world, arrays);
  fit.weight = arrays.at("weight");
  fit.bias = arrays.at("bias");
  for (double* figure : {&fit.loss, &fit.top1, &fit.top5, &fit.rate}) {
    session.world.broadcast(std::as_writable_bytes(std::span(figure, 1)), 0);
  }
  return {fit,
          {.step = fast.schedule.total_steps(),
           .loss = fit.loss,
           .images_per_s = static_cast<double>(images->size()) / extraction.count()}};
}

// `val` may be null, and its unlabelled images do not count.
void score_probe(ProbeFit& fit, const Embedder& embedder, const DatasetPtr& val,
                 const std::vector<std::string>& classes) {
  const Session& session = embedder.session();
  Scores& scores = fit.result.scores;
  if (has_labels(val)) {
    const Features features = embedder.features_of(val);
    scores = accuracy_of(gather_predictions(session.world, predictions_of(session, fit.layer, features)), classes, *val)
                 .scores();
  }
  scores.insert(scores.end(), {{"train_top1", fit.layer.top1}, {"train_top5", fit.layer.top5}});
  tell_scores(session.observer, scores, "by the fast protocol");
  tell_parts(session.observer, scores);
  fit.result.details = {{"lr", fit.layer.rate}};
}

}  // namespace

FastSchedule fast_schedule(Settings& settings, const Dataset& images) {
  constexpr int64_t usual_batch = 256, usual_epochs = 30, fewest_steps = 500;
  // One rank fits the layer, so the ranks need not divide its batch.
  const int64_t batch = resolve_batch(settings, usual_batch, &images, {}, INT64_MAX), steps = images.size() / batch;
  return {batch,
          {.decay = RateSchedule::Decay::cosine,
           .peak = settings.given("lr") ? settings.real("lr", 0) : 0,
           .epochs = settings.integer("epochs", std::max(usual_epochs, ceil_div(fewest_steps, steps))),
           .steps_per_epoch = steps}};
}

TrainingResult fast_probe(const Trainable& probe, Settings& settings, Communicator& world, Observer& observer) {
  if (settings.flag("profile")) throw Shared<InputError>("--fast takes no steps for --profile to time. Leave one out.");
  StartingWeights trunk = load_starting_weights(settings, probe.start_flag, world, observer);
  const Recipe recipe = recipe_of_launch(probe, trunk, settings, world, observer);
  const auto seed = static_cast<uint64_t>(settings.integer("seed", 0));
  RunRecord record(probe, recipe, settings, world, observer, std::move(trunk));
  const Session session(settings, world, observer);
  const Model model(recipe.model);

  State state(*session.backend);
  const Parameters encoder(state, "encoder", DType::f32);
  {
    Graph graph;  // Traced to declare the variables.
    const Scope scope(graph, encoder, {.training = false});
    model.classifier(scope, model.features(scope, model.input(graph, 1)));
  }
  record.restore(state, seed);
  for (const std::string& line : recipe.data.notes) observer.note(line);
  tell_recipe(recipe, true, observer);
  record.begin(settings, session, {"loss"});

  NamedArrays arrays = state.read();
  Settings embedding(joined({embedder_settings(), {store_setting()}}));
  if (settings.flag("no-store")) embedding.give_flag("no-store", "true");
  const Embedder embedder(session, embedding, {.tensors = arrays, .model = model}, {}, Head());
  ProbeFit fit = fit_probe(embedder, recipe.data.train, {recipe.batch(), recipe.schedule}, settings);
  arrays.at("encoder.classifier.weight") = fit.layer.weight;
  arrays.at("encoder.classifier.bias") = fit.layer.bias;
  state.write(arrays);
  record.save(state, fit.result.step, fit.result.loss);

  score_probe(fit, embedder, has_labels(recipe.data.val) ? labelled_sample(recipe.data.val) : nullptr, recipe.classes);
  record.log(fit.result.scores, fit.result.step);
  fit.result.checkpoint = latest_checkpoint_in(record.path());
  observer.note("the layer is saved in " + fit.result.checkpoint.string());
  return fit.result;
}

TrainingResult probe_feature_file(Settings& settings, Communicator& world, Observer& observer) {
  const std::filesystem::path folder = settings.path("logdir"), layer = folder / "layer.safetensors";
  std::optional<Outputs> out;
  const Splits data = open_on_all_ranks(world, "--data", [&] {
    Splits rows = open_labelled_feature_files(settings.path("data"), settings.path("val"), data_options(settings));
    if (!settings.flag("fast")) throw InputError("--data names stored features, which only --fast can probe. Add it.");
    refuse_for_feature_files(
        joined({load_settings(), model_settings(), label_settings(), {{"fake"}, {"max-steps"}, {"profile"}}}),
        settings);
    return rows;
  });
  for (const std::string& note : data.notes) observer.note(note);
  const DatasetPtr labelled = as_feature_file(data.train)->labelled_rows();
  FastSchedule schedule;
  together(world, [&] {
    schedule = fast_schedule(settings, *labelled);
    if (world.ranks().rank != 0 || folder.empty()) return;
    make_output_folder("--logdir", folder);
    out.emplace("--logdir", std::vector<Output>{{layer, is_layer_file}});
  });

  const Session session(settings, world, observer);
  Settings none(embedder_settings());
  const Embedder rows(session, none, {}, data.sets());
  ProbeFit fit = fit_probe(rows, labelled, schedule, settings);
  score_probe(fit, rows, data.val, labelled->classes());
  if (out) {
    write_safetensors((*out)[0], {{{"weight", fit.layer.weight}, {"bias", fit.layer.bias}},
                                  {{layer_classes_key, json_text(Json(labelled->classes()))}}});
    out->commit();
    observer.note("the layer is saved in " + layer.string());
  }
  if (!folder.empty()) fit.result.checkpoint = layer;
  return fit.result;
}

}  // namespace tacit
