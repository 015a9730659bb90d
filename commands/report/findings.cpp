#include "commands/report/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <set>

#include "commands/report/confusion.h"
#include "commands/report/gallery.h"
#include "commands/report/html.h"
#include "commands/report/taught_images.h"
#include "data/labels.h"
#include "methods/recorded_run.h"
#include "methods/registry.h"
#include "run/config_file.h"
#include "run/run_folder.h"
#include "run/run_log.h"
#include "train/health.h"
#include "train/kept_neighbours.h"

namespace tacit {
namespace {

constexpr int64_t points_in_a_curve = 300;

// Files cost their decoding, however small the network is.
int64_t most_to_classify(const DatasetPtr& images) {
  return images ? std::min<int64_t>(images->size(), images->decoded() ? 10000 : 2000) : 0;
}

// Without its features, and with the predictions for the images that are kept.
Seen part_of(const Seen& seen, const std::function<bool(int64_t index)>& keep) {
  Seen part{seen.images};
  std::ranges::copy_if(seen.predictions, std::back_inserter(part.predictions), keep, &Prediction::index);
  return part;
}

Seen with_labels(const Seen& seen) {
  return part_of(seen, [&](int64_t index) { return seen.images->label(index) >= 0; });
}

// A folder's subfolders need not be the run's classes: they may be days, or cameras.
bool shows_any_of(const std::vector<std::string>& classes, const Seen& seen) {
  const std::set<std::string_view> known(classes.begin(), classes.end());
  return std::ranges::any_of(with_labels(seen).predictions, [&](const Prediction& prediction) {
    return known.contains(seen.images->classes()[seen.images->label(prediction.index)]);
  });
}

class Inquiry {
 public:
  Inquiry(const Session& session, const ReportRequest& request, Findings& found)
      : session_(session), request_(request), found_(found) {}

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

  void read_logs() {
    try {
      found_.ladder = LadderRecord::read(found_.run);
    } catch (const InputError& error) {
      remark(fmt::format("The ladder is left out: {}", error.what()));
    }
    found_.curves_end = found_.checkpoint.step;
    found_.curves = read_curves(found_.run / RunLog::metrics_file, found_.curves_end, points_in_a_curve);
    found_.checks = read_health(found_.run, found_.checkpoint.step);
    if (!found_.checks.empty()) found_.chance.loss = found_.checks.back().chance_loss;
    if (!found_.curves.empty()) return;
    found_.fitted_at_once =
        found_.checks.empty() && (found_.ladder || found_.checkpoint.model.output == ModelSpec::Output::logits);
    if (!found_.fitted_at_once) {
      remark("There are no curves, as metrics.csv is missing or empty.");
    } else if (found_.ladder) {
      read_curves_of(found_.ladder->kept());
    }
  }

  void look_at_images(ReportedNetwork& network) {
    const Splits data = request_.data.train ? request_.data : own_data();
    for (const auto* given : {&request_.pool, &request_.val}) {
      if (*given) network.remember(**given);
    }
    const Recipe recipe = recipe_on(data);
    const DatasetPtr trained_on = recipe.data.train;
    // Other streams' fingerprints follow.
    const bool own = found_.checkpoint.data.starts_with(fmt::format("{:016x}", trained_on->fingerprint()));
    if (own) {
      found_.training_images = trained_on->size();
    } else {
      remark("The pictures are of other images than the run was trained on.");
    }
    if (own || found_.settings.given("labeled")) labelled_ = recipe.labelled;
    if (network.needs_voters()) find_voters(network);

    // A classifier also says something of the images whose labels were set aside.
    const bool classifies = !network.classes().empty();
    const DatasetPtr images = classifies ? data.train : trained_on;
    const int64_t wanted = classifies ? most_to_classify(images) : most_on_a_map;
    const Seen val = classifies ? see_validation(recipe, network, request_.pool ? 0 : wanted) : Seen();
    const Seen sample = request_.pool ? Seen() : see(images, std::min(wanted, network.allowance()), network);
    const Seen& pool = request_.pool ? *request_.pool : sample;
    if (pool.features.rows() < 2) throw InputError("fewer than two of the images can be read.");

    const bool checked = !found_.checks.empty() && found_.checks.back().step >= found_.checkpoint.step;
    const bool took_steps = !recipe.streams.empty() && !found_.fitted_at_once;
    if (own && took_steps && !checked) take_check(recipe, pool.features.rows(), network);
    const Gallery gallery(session_, pool, network.classes(), found_.checkpoint.model.pixels);
    found_.map = gallery.map();
    found_.neighbours = gallery.neighbours();
    if (took_steps) found_.views = gallery.views(recipe.streams.front().views);
    if (classifies) judge_classes(pool, val, network);
  }

  // Without a recipe to name the metric that the checks are of, it is the one whose values they recorded.
  void recognise_metric() {
    if (has_chance_ || found_.checks.empty()) return;
    const HealthCheck& check = found_.checks.back();
    double nearest = INFINITY;
    for (const Curve& curve : found_.curves) {
      if (const double gap = std::abs(recent_mean(curve.name, check.step) - check.loss); gap < nearest) {
        nearest = gap;
        found_.chance.metric = curve.name;
      }
    }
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

  Splits own_data() const {
    if (!found_.settings.given("data")) throw InputError("the run does not record where its images are.");
    Settings settings = without_scoring();
    return found_.method.open(settings);
  }

  // A rung that takes steps is a run of its own.
  void read_curves_of(const Rung* rung) {
    if (rung == nullptr || std::filesystem::path(rung->name).has_parent_path()) return;
    const auto metrics = found_.run / "rungs" / rung->name / RunLog::metrics_file;
    std::ifstream file(metrics);
    double last_step = 0;
    for (std::string line; std::getline(file, line);) last_step = std::fmax(last_step, number_in(cells_of(line)[0]));
    found_.curves_end = static_cast<int64_t>(std::min(last_step, 1e15));
    found_.curves = read_curves(metrics, found_.curves_end, points_in_a_curve);
    found_.curves_rung = rung->name;
  }

  // It has no streams if the run takes no steps, or if only the program that defined the method knows them. It always
  // has training images.
  Recipe recipe_on(const Splits& data) {
    Recipe recipe{.data = data};
    try {
      Settings settings = without_scoring();
      recipe = fitted_recipe(found_.method, settings, data, {});
      has_chance_ = !recipe.streams.empty();
      if (has_chance_) found_.chance = recipe.chance;
    } catch (const InputError& error) {
      remark(fmt::format("The {} are left out: {}", found_.fitted_at_once ? "run's labelled images" : "augmented views",
                         error.what()));
    }
    if (!recipe.data.train) recipe.data.train = data.train;
    return recipe;
  }

  Seen see(const DatasetPtr& images, int64_t count, ReportedNetwork& network) const {
    return network.look_at(fixed_sample(session_, images, count));
  }

  // They may take a third of the work.
  void find_voters(ReportedNetwork& network) {
    if (!has_labels(labelled_)) {
      return remark("The predicted classes are left out, as the labelled images that vote are not at hand.");
    }
    DatasetPtr voters = labelled_;
    if (const int64_t most = std::min(most_to_classify(voters), network.allowance() / 3); voters->size() > most) {
      voters = subset(voters, draw_per_class(*voters, std::max<int64_t>(1, most / std::ssize(voters->classes())), 0));
    }
    if (voters->size() < labelled_->size()) {
      remark(fmt::format("Here only {} of the {} labelled images vote, so `tacit predict` may give other classes.",
                         html::grouped(voters->size()), html::grouped(labelled_->size())));
    }
    network.take_voters(voters);
  }

  DatasetPtr validation_images(const Recipe& recipe) {
    if (Settings settings = found_.settings; settings.given("val")) {
      const std::filesystem::path path = settings.path("val");
      try {
        return open_dataset(path, path, data_options(settings)).val;
      } catch (const InputError&) {
        remark(fmt::format("The run's --val, {}, cannot be opened, and is left out.", path.string()));
      }
    }
    return recipe.data.val;
  }

  // They may take half of the work, and whatever the `others` that are to be seen leave of the rest.
  Seen see_validation(const Recipe& recipe, ReportedNetwork& network, int64_t others) {
    const DatasetPtr images = request_.val ? request_.val->images : validation_images(recipe);
    if (!has_labels(images)) return {};
    const DatasetPtr labelled = labelled_sample(images);
    validation_size_ = labelled->size();
    if (request_.val) return with_labels(*request_.val);
    const int64_t allowed = network.allowance();
    const int64_t count = std::min(most_to_classify(labelled), allowed - std::min(others, allowed / 2));
    return see(labelled_sample(labelled, count), count, network);
  }

  // Of the predictions for images whose labels the run did not learn from, and else of any.
  void judge_classes(const Seen& pool, const Seen& val, ReportedNetwork& network) {
    TaughtImages taught(labelled_);
    const auto untaught = [&](const Seen& seen) {
      return part_of(seen, [&](int64_t index) { return !taught.include(*seen.images, index); });
    };
    const Seen fresh_pool = untaught(pool), fresh_val = untaught(val);

    const std::string standing = labelled_ ? "It did not learn from their labels."
                                           : "It may have learnt from them: its own labelled images are not at hand.";
    if (shows_any_of(network.classes(), fresh_val)) {
      const int64_t left_out = std::ssize(val.predictions) - std::ssize(fresh_val.predictions);
      show_accuracy(fresh_val, validation_size_ - left_out, standing, network);
    } else if (shows_any_of(network.classes(), fresh_pool)) {
      show_accuracy(with_labels(fresh_pool), 0, standing, network);
    } else if (has_labels(labelled_)) {
      const Seen training = pool.images == labelled_
                                ? with_labels(pool)
                                : see(labelled_, std::min(most_to_classify(labelled_), network.allowance()), network);
      show_accuracy(training, labelled_->size(),
                    "These are training images, as no others have labels: expect less on new ones.", network);
    }

    const PixelFormat& pixels = found_.checkpoint.model.pixels;
    if (!fresh_pool.predictions.empty()) {
      found_.doubts = least_certain(fresh_pool, network.classes(), pixels, "These are the ones to label next.");
    } else {
      found_.doubts = least_certain(fresh_val.predictions.empty() ? pool : fresh_val, network.classes(), pixels,
                                    "Check their labels, and gather more images like them.");
    }
  }

  // `scored` are a sample if `available` is more.
  void show_accuracy(const Seen& scored, int64_t available, const std::string& standing,
                     const ReportedNetwork& network) {
    const int64_t count = std::ssize(scored.predictions);
    if (count == 0) return;
    std::string images = html::counted(std::max(count, available), "labelled image");
    if (count < available) images = fmt::format("a sample of {} of the {}", html::grouped(count), images);
    std::string place = common_start(scored, "/:");  // A colon follows the name of a file of many images.
    if (place.ends_with(':')) place.pop_back();
    if (!place.empty()) images += " in " + place;
    const Confusion confusion(scored, network.classes());
    found_.accuracy = confusion.by_class(images, standing) + confusion.matrix();
  }

  // NaN if the metric was not logged.
  double recent_mean(const std::string& metric, int64_t step) const {
    const auto values = read_last_values(found_.run, metric, step, health_loss_steps);
    return values.empty() ? NAN : std::reduce(values.begin(), values.end()) / std::ssize(values);
  }

  // For a checkpoint that the training took none at. Only a whole sample can be compared with the training's checks.
  void take_check(const Recipe& recipe, int64_t seen, ReportedNetwork& network) {
    const int64_t count = found_.checks.empty() ? std::min(seen, health_sample_size) : health_sample_size;
    const DatasetPtr sample = fixed_sample(session_, recipe.data.train, count);
    if (sample->size() < 2) return;
    const Features features = network.features_of(sample);
    const HealthCheck check{.step = found_.checkpoint.step,
                            .loss = recent_mean(recipe.chance.metric, found_.checkpoint.step),
                            .images = sample->size(),
                            .features = diversity_of(features),
                            .kept = share_of_neighbours_kept(found_.run, features),
                            .target_variety = recent_mean(variety_metric, found_.checkpoint.step)};
    found_.checks.push_back(
        judged(check, recipe, found_.checks, found_.pretrained(), !read_scores(found_.run, 0).empty()));
  }

  const Session& session_;
  const ReportRequest& request_;
  Findings& found_;
  bool has_chance_ = false;      // Whether a recipe gave it.
  DatasetPtr labelled_;          // The images whose labels the run learnt from. Null if that is not known.
  int64_t validation_size_ = 0;  // Of those that have a label.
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
  Inquiry inquiry(session, request, *this);
  inquiry.read_logs();
  inquiry.read_settings();
  std::optional<ReportedNetwork> network;
  if (!method.pictures) {
    Settings scoring(joined({embedder_settings(), voter_settings()}));
    scoring.inherit(recorded_settings(method, run, checkpoint, session.world), "the run's", {"use-pred"});
    checkpoint = network.emplace(session, std::move(checkpoint), method.readout, std::move(scoring)).weights();
  }
  try {
    if (network) {
      inquiry.look_at_images(*network);
    } else {
      inquiry.take_own_pictures(request.pairs);
    }
  } catch (const InputError& error) {
    inquiry.remark(fmt::format(
        "The pictures are left out: {} If the images have moved, give `tacit report` their new place with --data.",
        error.what()));
  }
  inquiry.recognise_metric();
}

}  // namespace tacit
