#include "train/monitor/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "train/evaluate/embedder.h"
#include "train/monitor/chart.h"
#include "train/monitor/gallery.h"
#include "train/monitor/health.h"
#include "train/monitor/html.h"
#include "train/monitor/kept_neighbours.h"
#include "train/monitor/report_style.h"
#include "train/monitor/run_log.h"
#include "train/recipes/dense.h"
#include "train/recipes/dense_pairs.h"
#include "train/recipes/methods.h"
#include "train/settings/config_file.h"
#include "train/storage/run_folder.h"
#include "train/trainer.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;
using html::escaped;

constexpr int64_t sample_size = 1000, points_in_a_curve = 300;
constexpr std::string_view first_line = "<!doctype html><meta charset=utf-8><meta name=generator content=tacit>";

std::string tile(const std::string& name, const std::string& value, const std::string& context) {
  return fmt::format("<div class=card>{}<b>{}</b><span>{}</span></div>\n", escaped(name), value, escaped(context));
}

class Report {
 public:
  Report(const Session& session, fs::path run, const Splits& data, const fs::path& pairs)
      : session_(session), run_(std::move(run)) {
    checkpoint_ = load_checkpoint(run_, "report", session.observer);
    if (dense() ? data.train != nullptr : !pairs.empty()) {
      throw InputError(fmt::format("--data holds {}, and the run needs {}.", dense() ? "images" : "pairs",
                                   dense() ? "pairs with their flow" : "images"));
    }
    if (!dense()) {
      Settings defaults(embedder_settings());
      checkpoint_ = embedder_.emplace(session, defaults, std::move(checkpoint_)).weights();
    }
    curves_ = read_curves(run_ / "metrics.csv", checkpoint().step, points_in_a_curve);
    if (curves_.empty()) remark("There are no curves, as metrics.csv is missing or empty.");
    readings_ = read_health(run_, checkpoint().step);

    const std::optional<Method> method = method_named(checkpoint().method);
    if (!method) {
      throw InputError(
          fmt::format("{} holds no run of a method that this release knows. Name a run folder.", run_.string()));
    }
    if (std::ranges::count(curves_, "cross_entropy", &Curve::name) > 0) chance_.metric = "cross_entropy";
    if (!readings_.empty()) chance_.loss = readings_.back().chance_loss;  // Until the recipe says.
    read_settings(*method);
    try {
      dense() ? look_at_pairs(pairs) : look_at(data.train ? data : own_data(*method), *method);
    } catch (const InputError& error) {
      remark(
          fmt::format("The pictures are left out: {} If the images have moved, give `tacit report` their new place "
                      "with --data.",
                      error.what()));
    }
  }

  std::optional<Reading> newest_reading() const {
    return readings_.empty() ? std::nullopt : std::optional(readings_.back());
  }

  std::string page() const {
    const std::string name = escaped(fs::weakly_canonical(run_).filename().string());
    return fmt::format(
        "{}\n<html lang=en><meta name=viewport content=\"width=device-width,initial-scale=1\">\n"
        "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; img-src data:; style-src "
        "'unsafe-inline'\">\n<title>{} · tacit</title><style>{}</style>\n<h1>{}</h1><p class=lead>{}</p>\n"
        "{}<div class=tiles>{}{}</div>\n{}{}{}{}{}</html>\n",
        first_line, name, report_style, name, escaped(summary()), verdict(), score_tiles(), health_tiles(), map_,
        charts(), neighbours_, views_, settings_table());
  }

 private:
  const Checkpoint& checkpoint() const { return checkpoint_; }
  bool pretrained() const { return !checkpoint_.init.empty(); }
  std::string_view at_first() const { return pretrained() ? "at the start" : "untrained"; }
  bool dense() const { return checkpoint_.method == "dense"; }

  void remark(const std::string& text) {
    session_.observer.warn(text);
    remarks_ += fmt::format("<p class=note>{}</p>", escaped(text));
  }

  // The checkpoint has those that shape the result, and config.json the rest.
  void read_settings(const Method& method) {
    settings_ = Settings(training_settings(method));
    try {
      for (const auto& [name, value] : checkpoint().settings) settings_.give(name, value, "the checkpoint's " + name);
      read_config_file(run_ / "config.json", settings_);
    } catch (const InputError& error) {
      remark(fmt::format("Some settings are left out: {}", error.what()));
    }
    settings_.resolve_given();
  }

  Splits own_data(const Method& method) const {
    if (!settings_.given("data")) throw InputError("the run does not record where its images are.");
    Settings settings = settings_;
    settings.forget("val");
    return method.open(settings);
  }

  void look_at(const Splits& data, const Method& method) {
    std::optional<Recipe> recipe;
    try {
      Settings settings = settings_;
      for (const char* name : {"val", "query", "pairs"}) settings.forget(name);
      recipe = method.resolve(settings, data, {});
      chance_ = recipe->chance;
    } catch (const InputError& error) {
      remark(fmt::format("The augmented views are left out: {}", error.what()));
    }
    const auto images = recipe && recipe->data.train ? recipe->data.train : data.train;
    if (checkpoint().data.starts_with(fmt::format("{:016x}", images->fingerprint()))) {  // Other streams' follow.
      training_images_ = images->size();
      if (recipe && (readings_.empty() || readings_.back().step < checkpoint().step)) take_reading(*recipe, images);
    } else {
      remark("The pictures are of other images than the run was trained on.");
    }

    const auto sample = fixed_sample(session_, images, sample_size);
    if (sample->size() < 2) throw InputError("fewer than two of the images can be read.");
    const Gallery gallery(session_, sample, embedder_->features_of(sample));
    map_ = gallery.map();
    neighbours_ = gallery.neighbours();
    if (recipe) views_ = gallery.views(recipe->streams.front().views);
  }

  void look_at_pairs(const fs::path& pairs) {
    const PairTrial trial = pair_trial_of_run(recorded_settings(run_, checkpoint_, session_.world), pairs);
    PixelEncoder encoder(session_, dense_network(checkpoint_.settings), checkpoint_.tensors);
    std::string images;
    for (const auto& [name, picture] : trial.pictures(session_, encoder)) {
      images += fmt::format("<p><img style=max-width:100% alt=\"{0}\" title=\"{0}\" src=\"{1}\"></p>\n", escaped(name),
                            html::data_url(picture.pixels()));
    }
    map_ = html::section("Matches",
                         "Two images with some of their matches, their features as colours, and the second warped onto "
                         "the first.",
                         fmt::format("<div class=card>{}</div>", images));
  }

  // For a checkpoint that the training took none at.
  void take_reading(const Recipe& recipe, const std::shared_ptr<const Dataset>& images) {
    const auto sample = fixed_sample(session_, images, health_sample_size);
    if (sample->size() < 2) return;
    const Features features = embedder_->features_of(sample);
    Reading reading{.step = checkpoint().step,
                    .images = sample->size(),
                    .features = diversity_of(features),
                    .kept = share_of_neighbours_kept(run_, features)};
    const auto losses = read_last_values(run_, recipe.chance.metric, checkpoint().step, health_loss_steps);
    if (!losses.empty()) reading.loss = std::reduce(losses.begin(), losses.end()) / std::ssize(losses);
    readings_.push_back(judged(reading, recipe, readings_, pretrained(), !read_scores(run_, 0).empty()));
  }

  std::string summary() const {
    return fmt::format("tacit {} · {} · step {}{}", checkpoint().method,
                       embedder_ ? embedder_->model().description : "GeoFeatureNet", html::grouped(checkpoint().step),
                       training_images_ > 0 ? fmt::format(" · {} images", html::grouped(training_images_)) : "");
  }

  std::string verdict() const {
    if (dense() && readings_.empty()) return remarks_;  // It has a verdict only once it has been scored.
    Explanation text{"There is no verdict.", "The run recorded none, and a new one needs its images."};
    std::string_view tone;
    if (const auto reading = newest_reading()) {
      text = explain(*reading, chance_.metric);
      tone = is_warning(reading->verdict) ? "bad" : reading->verdict == Verdict::learning ? "good" : "";
      if (reading->step != checkpoint().step) text.evidence += fmt::format(" That was at step {}.", reading->step);
    }
    return fmt::format("<div class=\"card verdict {}\"><h2>{}</h2><p>{} {}</p>{}</div>\n", tone, escaped(text.headline),
                       escaped(text.evidence), escaped(text.remedy), remarks_);
  }

  std::string health_tiles() const {
    if (readings_.empty() || dense()) return "";
    const Reading &now = readings_.back(), &first = readings_.front();
    const bool compared = first.step == 0 && now.step > 0;
    const std::string loss = tile(
        in_words(chance_.metric), fmt::format("{:.2f}", now.loss),
        std::isnan(now.chance_loss) ? "no chance level yet" : fmt::format("guessing gives {:.2f}", now.chance_loss));
    return (std::isnan(now.loss) ? "" : loss) +
           tile("feature spread", fmt::format("{:.2g}", now.features.spread),
                compared ? fmt::format("{:.2g} {}", first.features.spread, at_first())
                         : "0 if all are alike, at most 1") +
           tile("effective rank", fmt::format("{:.1f}", now.features.effective_rank),
                compared ? fmt::format("{:.1f} {}", first.features.effective_rank, at_first()) : "directions in use") +
           (std::isnan(now.kept) ? ""
                                 : tile("neighbours kept", fmt::format("{:.0f}%", 100 * now.kept), "of the start's"));
  }

  std::string score_tiles() const {
    std::string tiles;
    for (const auto& [name, values] : read_scores(run_, checkpoint().step)) {
      const auto [step, value] = *values.rbegin();
      tiles += tile(name, fmt::format("{:.1f}", value),
                    step == checkpoint().step && values.contains(0) ? fmt::format("{:.1f} {}", values.at(0), at_first())
                                                                    : fmt::format("at step {}", step));
    }
    return tiles;
  }

  std::string charts() const {
    Curve spread{"feature spread"}, rank{"effective rank"};
    for (const Reading& reading : dense() ? std::vector<Reading>() : readings_) {
      const auto add = [&](Curve& curve, double value) {
        if (!std::isnan(value)) curve.points.push_back({static_cast<double>(reading.step), value, value, value});
      };
      add(spread, reading.features.spread);
      add(rank, reading.features.effective_rank);
    }
    std::vector<Curve> curves = curves_;
    std::erase_if(curves, [](const Curve& curve) { return curve.name == "epoch" || curve.name == "steps_per_s"; });
    std::ranges::stable_partition(curves, [](const Curve& curve) { return curve.name == "loss"; });
    for (const Curve& curve : {rank, spread}) {
      if (curve.points.size() > 1) curves.insert(curves.begin() + (curves.empty() ? 0 : 1), curve);
    }
    std::string figures;
    for (const Curve& curve : curves) {
      figures +=
          chart_of(curve, checkpoint().step, curve.name == chance_.metric && chance_.loss > 0 ? chance_.loss : NAN);
    }
    if (figures.empty()) return "";
    return html::section("Curves", "By step. Where steps are averaged, the band holds their extremes.",
                         fmt::format("<div class=charts>{}</div>", figures));
  }

  std::string settings_table() const {
    std::string rows;
    for (const auto& [name, value] : settings_.resolved()) {
      const std::string text = std::visit([](const auto& typed) { return fmt::format("{}", typed); }, value);
      rows += fmt::format("<div><dt>{}<dd>{}</div>\n", escaped(name), escaped(text));
    }
    return html::section("Settings", "As resolved, by the names of their flags.",
                         fmt::format("<dl class=card>{}</dl>", rows));
  }

  const Session& session_;
  fs::path run_;
  Checkpoint checkpoint_;
  std::optional<Embedder> embedder_;  // Unless the run is dense.
  Settings settings_{SettingSpecs()};
  std::vector<Curve> curves_;
  std::vector<Reading> readings_;
  Chance chance_;
  int64_t training_images_ = 0;  // 0 if they are not at hand.
  std::string remarks_, map_, neighbours_, views_;
};

}  // namespace

Output report_file(const fs::path& path) { return {path, file_starts_with(std::string(first_line))}; }

std::optional<Reading> write_report(const Session& session, const fs::path& run, const Splits& data, Outputs& out,
                                    const fs::path& pairs) {
  const Report report(session, run, data, pairs);
  out[0].write(report.page());
  out.commit();
  return report.newest_reading();
}

}  // namespace tacit
