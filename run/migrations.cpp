#include "run/migrations.h"

namespace tacit::first_format {
namespace {

bool is_custom(const std::string& method) { return method.starts_with(custom_method_prefix); }

SettingTexts unrecorded_defaults(const std::string& method, const SettingTexts& settings) {
  SettingTexts defaults;
  if (settings.contains("arch")) defaults["framing"] = "centre";
  if (is_custom(method)) defaults["optimizer"] = "sgd";
  return defaults;
}

// The settings, beside the model's, that told what kind of network a run had.
Settings telling_settings(const Checkpoint& run) {
  using enum SettingSpec::Type;
  Settings settings({{.name = "widths", .type = text, .min = 1, .max = 4096},
                     {"image-size", text},
                     {"embedding", integer},
                     {"embedding-width", integer},
                     {"hidden-layer", flag}});
  if (!is_custom(run.method)) settings.inherit(run.settings, "the checkpoint's");  // A user's may have any names.
  return settings;
}

ModelSpec model_of(const Checkpoint& run) {
  Settings settings = telling_settings(run);
  if (settings.given("widths")) {
    return {.arch = "GeoFeatureNet",
            .widths = settings.list<int64_t>("widths", {}),
            .image_size = resolve_size(settings, "image-size", {}),
            .statistics_name = "signed",
            .pixel_statistics = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}},
            .whole_image = true,
            .full_range = true,
            .output = ModelSpec::Output::pixels};
  }
  ModelSpec model = ModelSpec::of_settings(run.settings);
  model.full_range = true;
  model.head = projection_among(run.tensors);
  model.predictor = prediction_among(run.tensors);
  if (settings.given("embedding") || settings.given("embedding-width")) model.output = ModelSpec::Output::head;
  if (const int64_t width = settings.integer("embedding", 0); width > 0) model.head = embedding_head(width);
  if (run.tensors.contains("encoder.classifier.bias") && !run.classes.empty()) {
    const auto hidden = run.tensors.find("encoder.fc.fc1.bias");
    if (settings.flag("hidden-layer") && hidden != run.tensors.end())
      model.classifier = hidden_layer(hidden->second.count());
    model.classifier = model.classifier.then(classifier_head(std::ssize(run.classes)));
    model.output = ModelSpec::Output::logits;
  }
  return model;
}

}  // namespace

void upgrade(Checkpoint& checkpoint) {
  checkpoint.model = model_of(checkpoint);
  upgrade(checkpoint.method, checkpoint.settings);
}

void upgrade(const std::string& method, SettingTexts& settings) {
  settings.merge(unrecorded_defaults(method, settings));
}

std::vector<SettingTexts> as_recorded(const std::string& method, const Settings& settings) {
  const SettingTexts today = settings.identity();
  SettingTexts with_given = today, without = today;
  for (const auto& [name, value] : unrecorded_defaults(method, today)) {
    if (!today.contains(name) || today.at(name) != value) continue;
    without.erase(name);
    if (!settings.given(name)) with_given.erase(name);
  }
  return {with_given, without};
}

std::vector<Settings> as_resolved(const Settings& settings, int ranks, bool has_new_defaults) {
  Settings then = settings;
  if (then.given("adapt") && then.text("adapt") == "full") then.forget("adapt");
  if (!then.knows("shards")) return has_new_defaults ? std::vector{then} : std::vector<Settings>();
  std::vector variants{then, then};
  variants[0].give("shards", std::to_string(ranks), "the default of --shards");
  variants[1].give("shards", "1", "the default of --shards");
  return variants;
}

void keep_full_range(bool has_deep_images, Settings& settings) {
  if (has_deep_images) settings.give("pixel-range", full_range_text, "the run's --pixel-range");
}

void forget_preprocessing_of(const ModelSpec& start, Settings& settings) {
  if (!settings.given("resize-options") || settings.text("resize-options") != start.resize.text()) return;
  settings.forget("resize-options");
  const SettingTexts by_stem{{"image-size", start.small_stem ? "32" : "224"},
                             {"pixel-statistics", start.small_stem ? "cifar10" : "imagenet"},
                             {"framing", "centre"}};
  for (const auto& [name, text] : by_stem) {
    const std::string origin = settings.origin(name);
    if (!origin.starts_with("the weights'") && !origin.starts_with("the loaded run's")) continue;
    settings.forget(name);
    settings.give(name, text, origin);
  }
}

void upgrade_health_row(std::vector<std::string_view>& cells) {
  if (cells.size() == 8 || cells.size() == 11) cells.resize(12);
}

std::filesystem::path scoring_record(const std::filesystem::path& run) { return run / "config.json"; }

}  // namespace tacit::first_format
