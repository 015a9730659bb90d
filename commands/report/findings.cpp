#include "commands/report/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "commands/report/gallery.h"
#include "commands/report/html.h"
#include "methods/recorded_run.h"
#include "methods/registry.h"
#include "run/config_file.h"
#include "run/run_folder.h"
#include "run/run_log.h"
#include "train/health.h"
#include "train/kept_neighbours.h"

namespace tacit {
namespace {

constexpr int64_t sample_size = 1000, points_in_a_curve = 300;

class Inquiry {
 public:
  Inquiry(const Session& session, Findings& found) : session_(session), found_(found) {}

  void remark(const std::string& text) {
    session_.observer.warn(text);
    found_.remarks.push_back(text);
  }

  // The checkpoint has those that shape the result, and config.json the rest.
  void read_settings() {
    Settings& settings = found_.settings = Settings(training_settings(found_.method));
    try {
      settings.inherit(found_.checkpoint.settings, "the checkpoint's");
      read_config_file(found_.run / "config.json", settings);
    } catch (const InputError& error) {
      remark(fmt::format("Some settings are left out: {}", error.what()));
    }
    settings.resolve_given();
  }

  Splits own_data() const {
    if (!found_.settings.given("data")) throw InputError("the run does not record where its images are.");
    Settings settings = without_scoring();
    return found_.method.open(settings);
  }

  void look_at(const Splits& data, const Embedder& embedder) {
    std::optional<Recipe> recipe;
    try {
      Settings settings = without_scoring();
      recipe = found_.method.resolve(settings, data, {});
      if (recipe->streams.empty()) recipe.reset();  // Only the program that defined the method knows its steps.
      if (recipe) found_.chance = recipe->chance;
    } catch (const InputError& error) {
      remark(fmt::format("The augmented views are left out: {}", error.what()));
    }
    const DatasetPtr images = recipe && recipe->data.train ? recipe->data.train : data.train;
    if (found_.checkpoint.data.starts_with(fmt::format("{:016x}", images->fingerprint()))) {  // Other streams' follow.
      found_.training_images = images->size();
      const bool checked = !found_.checks.empty() && found_.checks.back().step >= found_.checkpoint.step;
      if (recipe && !checked) take_check(*recipe, images, embedder);
    } else {
      remark("The pictures are of other images than the run was trained on.");
    }

    const DatasetPtr sample = fixed_sample(session_, images, sample_size);
    if (sample->size() < 2) throw InputError("fewer than two of the images can be read.");
    const Gallery gallery(session_, sample, embedder.features_of(sample));
    found_.map = gallery.map();
    found_.neighbours = gallery.neighbours();
    if (recipe) found_.views = gallery.views(recipe->streams.front().views);
  }

  void take_own_pictures(const std::filesystem::path& data) {
    const SettingTexts recorded = recorded_settings(found_.method, found_.run, found_.checkpoint, session_.world);
    const auto [title, caption, pictures] = found_.method.pictures(session_, found_.checkpoint, recorded, data);
    std::string images;
    for (const auto& [name, rgb] : pictures) {
      const Pixels pixels{reinterpret_cast<const uint8_t*>(rgb.bytes.data()),
                          {static_cast<int>(rgb.shape[0]), static_cast<int>(rgb.shape[1])}};
      images += fmt::format("<p><img style=max-width:100% alt=\"{0}\" title=\"{0}\" src=\"{1}\"></p>\n",
                            html::escaped(name), html::data_url(pixels));
    }
    found_.map = html::section(title, caption, fmt::format("<div class=card>{}</div>", images));
  }

 private:
  // What the run was scored on may have moved, and is not shown.
  Settings without_scoring() const {
    Settings settings = found_.settings;
    for (const SettingSpec& spec : found_.settings.specs()) {
      if (spec.role == SettingSpec::Role::scoring) settings.forget(spec.name);
    }
    return settings;
  }

  // For a checkpoint that the training took none at.
  void take_check(const Recipe& recipe, const DatasetPtr& images, const Embedder& embedder) {
    const DatasetPtr sample = fixed_sample(session_, images, health_sample_size);
    if (sample->size() < 2) return;
    const Features features = embedder.features_of(sample);
    HealthCheck check{.step = found_.checkpoint.step,
                      .images = sample->size(),
                      .features = diversity_of(features),
                      .kept = share_of_neighbours_kept(found_.run, features)};
    const auto losses = read_last_values(found_.run, recipe.chance.metric, check.step, health_loss_steps);
    if (!losses.empty()) check.loss = std::reduce(losses.begin(), losses.end()) / std::ssize(losses);
    found_.checks.push_back(
        judged(check, recipe, found_.checks, found_.pretrained(), !read_scores(found_.run, 0).empty()));
  }

  const Session& session_;
  Findings& found_;
};

}  // namespace

Findings::Findings(const Session& session, const ReportRequest& request)
    : run(request.run), checkpoint(load_checkpoint(run, "report", session.observer)) {
  method = request.method ? *request.method : method_of(checkpoint);
  if (method.name != checkpoint.method) {
    throw InputError(fmt::format("{} holds a run of {}, and not of {}.", run.string(), checkpoint.method, method.name));
  }
  if (method.reads_pairs ? request.data.train != nullptr : !request.pairs.empty()) {
    throw InputError(fmt::format("--data holds {}, and the run needs {}.", method.reads_pairs ? "images" : "pairs",
                                 method.reads_pairs ? "pairs with their flow" : "images"));
  }
  std::optional<Embedder> embedder;
  if (!method.pictures) {
    Settings defaults(embedder_settings());
    checkpoint = embedder.emplace(session, defaults, std::move(checkpoint)).weights();
  }
  Inquiry inquiry(session, *this);
  curves = read_curves(run / RunLog::metrics_file, checkpoint.step, points_in_a_curve);
  if (curves.empty()) inquiry.remark("There are no curves, as metrics.csv is missing or empty.");
  checks = read_health(run, checkpoint.step);
  // Until the recipe says.
  if (std::ranges::count(curves, "cross_entropy", &Curve::name) > 0) chance.metric = "cross_entropy";
  if (!checks.empty()) chance.loss = checks.back().chance_loss;

  inquiry.read_settings();
  try {
    if (embedder) {
      inquiry.look_at(request.data.train ? request.data : inquiry.own_data(), *embedder);
    } else {
      inquiry.take_own_pictures(request.pairs);
    }
  } catch (const InputError& error) {
    inquiry.remark(fmt::format(
        "The pictures are left out: {} If the images have moved, give `tacit report` their new place with --data.",
        error.what()));
  }
}

}  // namespace tacit
