#include "methods/paws/suncet_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "io/edit_distance.h"
#include "models/architecture.h"
#include "run/config_file.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// A bit for each value of --sel.
enum Stages : uint8_t { paws = 1, suncet = 2, neighbours = 4, classifier = 8 };
constexpr int pretraining = paws | suncet, with_supports = pretraining | neighbours, all = with_supports | classifier;

// A key that is a setting by another name. Of two for one setting, the first counts.
struct Renamed {
  const char *key, *setting;
  int stages;
};

constexpr Renamed renamed_keys[] = {
    {"meta.model_name", "arch", all},
    {"meta.output_dim", "embedding-width", with_supports},
    {"meta.use_pred_head", "pred-head", with_supports},
    {"criterion.classes_per_batch", "classes-per-batch", with_supports},
    {"criterion.supervised_batch_size", "support-images", neighbours},
    {"criterion.supervised_imgs_per_class", "support-images", with_supports},
    {"criterion.supervised_views", "support-views", with_supports},
    {"criterion.supervised_epochs", "supervised-epochs", suncet},
    {"criterion.temperature", "temperature", with_supports},
    {"criterion.sharpen", "sharpen", paws},
    {"data.unique_classes_per_rank", "disjoint-classes", with_supports},
    {"data.multicrop", "small-views", paws},
    {"data.color_jitter_strength", "color-jitter", pretraining},
    {"data.label_smoothing", "label-smoothing", with_supports},
    {"optimization.epochs", "epochs", all},
    {"optimization.warmup", "warmup-epochs", with_supports},
    {"optimization.start_lr", "start-lr", with_supports},
    {"optimization.lr", "lr", all},
    {"optimization.final_lr", "final-lr", with_supports},
    {"optimization.weight_decay", "weight-decay", all},
    {"optimization.momentum", "momentum", with_supports},
    {"optimization.nesterov", "nesterov", with_supports},
    {"optimization.zero_init", "zero-init", classifier},
};

// The keys that take more than renaming, and last those that change nothing here.
SettingSpecs other_keys() {
  using enum SettingSpec::Type;
  constexpr auto any = SettingSpec::Role::launch;
  return {
      {"meta.device", text, any},
      {"meta.use_fp16", flag, any},
      {"meta.load_checkpoint", flag, any},
      {"meta.read_checkpoint", text, any},
      {"meta.training", flag, any},
      {"criterion.unsupervised_batch_size", integer, any},
      {"criterion.me_max", flag, any},
      {.name = "data.dataset",
       .type = text,
       .role = any,
       .choices = {"cifar10", "cifar10_fine_tune", "imagenet", "imagenet_fine_tune"}},
      {"data.root_path", text, any},
      {"data.image_folder", text, any},
      {"data.subset_path", text, any},
      {"data.unlabeled_frac", real, any, "", 0, 1},
      {"data.data_seed", integer, any},
      {"data.normalize", flag, any},
      {"logging.folder", text, any},
      {"logging.write_tag", text, any},
      {"logging.pretrain_path", text, any},
      {"optimization.use_lars", flag, any},

      {"data.num_classes", integer, any},
      {"meta.copy_data", flag, any},
      {"meta.master_port", integer, any},
      {"optimization.new_opt", text, any},
  };
}

int bit_of(const std::string& stage) {
  return stage == "paws_train"     ? paws
         : stage == "suncet_train" ? suncet
         : stage == "fine_tune"    ? classifier
                                   : neighbours;
}

bool is_null(const ConfigEntry& entry) { return !entry.value || entry.value->empty() || entry.value == "None"; }

class Reader {
 public:
  Reader(fs::path path, const std::string& stage, Settings& settings)
      : path_(std::move(path)), stage_(bit_of(stage)), settings_(settings), config_{.stage = stage} {}

  SuncetConfig read() && {
    const std::vector<ConfigEntry> entries = read_config_sections(path_);
    for (const ConfigEntry& entry : entries) check(entry);
    for (const auto& [key, setting, stages] : renamed_keys) {
      const auto entry = std::ranges::find(entries, key, &ConfigEntry::key);
      if (entry != entries.end() && (stages & stage_) != 0) give_renamed(*entry, setting);
    }
    read_method();
    read_data();
    read_files();
    return std::move(config_);
  }

 private:
  // suncet passes over any key that it does not know. One that is nearly a known key is a mistake all the same.
  void check(const ConfigEntry& entry) {
    std::vector<std::string> known;
    for (const SettingSpec& spec : other_keys()) known.push_back(spec.name);
    if (std::ranges::count(known, entry.key) > 0) {
      if (!is_null(entry)) keys_.give(entry.key, *entry.value, entry.origin);
      return;
    }
    for (const Renamed& renamed : renamed_keys) known.emplace_back(renamed.key);
    if (std::ranges::count(known, entry.key) > 0) return;

    const auto name_in = [](const std::string& key) { return key.substr(key.find('.') + 1); };
    const std::string name = name_in(entry.key);
    const auto distance = [&](const std::string& key) {  // The right name in a wrong section is nearest of all.
      return name == name_in(key) ? 0 : edit_distance(entry.key, key);
    };
    const std::string nearest = std::ranges::min(known, {}, distance);
    const std::string message = fmt::format("{} is not a key. The nearest is \"{}\".", entry.origin, nearest);
    if (distance(nearest) <= 1 + name.size() / 3 || name == entry.key) throw InputError(message);
    config_.notes.push_back(message + " It is ignored, as it is by suncet.");
  }

  void give_renamed(const ConfigEntry& entry, const std::string& setting) {
    settings_.give(setting, entry.value.value_or(""), entry.origin);
    if (setting != "arch") return;
    try {
      architecture_of(*entry.value);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", entry.origin, error.what()));
    }
  }

  void give(const std::string& setting, const std::string& value, const std::string& key) {
    settings_.give(setting, value, keys_.given(key) ? keys_.origin(key) : path_.string());
  }

  std::string required(const std::string& key, const std::string& flag) {
    if (keys_.given(key)) return keys_.text(key);
    throw InputError(fmt::format("{} has no {}, which --sel {} needs. Add it, or give {}.", path_.string(), key,
                                 config_.stage, flag));
  }

  void read_method() {
    if (keys_.text("meta.device") == "cpu") give("device", "cpu", "meta.device");
    if (!keys_.flag("meta.use_fp16", true)) give("precision", "fp32", "meta.use_fp16");
    if (stage_ == classifier) {
      if (keys_.flag("optimization.use_lars")) give("lars", "true", "optimization.use_lars");
      config_.training = keys_.flag("meta.training", true);
      return;
    }
    give("preset", "gpu", "");  // For the keys that are left out.
    if (stage_ == neighbours) {
      if (!keys_.flag("optimization.use_lars", true)) give("no-lars", "true", "optimization.use_lars");
      return;
    }
    const std::string batch = "criterion.unsupervised_batch_size";
    config_.unlabelled_per_shard = keys_.integer(batch, 0);
    if (stage_ == paws && keys_.given(batch) && config_.unlabelled_per_shard == 0) {
      throw InputError(keys_.origin(batch) + " is 0, and PAWS needs unlabelled images. Raise it.");
    }
    if (stage_ == paws && !keys_.flag("criterion.me_max", true)) give("me-max-weight", "0", "criterion.me_max");
    if (stage_ == suncet && config_.unlabelled_per_shard > 0) give("simclr", "true", batch);
    if (stage_ == suncet && !settings_.given("simclr")) settings_.forget("supervised-epochs");
  }

  void read_data() {
    if (!keys_.given("data.dataset")) {
      throw InputError(fmt::format("{} has no data.dataset. Set it to cifar10 or imagenet.", path_.string()));
    }
    const bool cifar = keys_.text("data.dataset").starts_with("cifar10");
    const std::string dataset = cifar ? "cifar10" : "imagenet";
    give("image-size", cifar ? "32" : "224", "data.dataset");
    give("pixel-statistics", keys_.flag("data.normalize", true) ? dataset : "none", "data.normalize");
    if (stage_ != classifier) give("augment", dataset, "data.dataset");
    if (settings_.flag("fake")) return;

    if (!settings_.given("data")) {
      const fs::path root =
          keys_.given("data.image_folder") ? keys_.text("data.root_path") : required("data.root_path", "--data");
      const fs::path data = root / keys_.text("data.image_folder");
      const std::string key = keys_.given("data.root_path") ? "data.root_path" : "data.image_folder";
      if (std::error_code error; !fs::exists(data, error)) {
        throw InputError(fmt::format("{} leads to the data in {}, which does not exist. Correct it, or give --data.",
                                     keys_.origin(key), data.string()));
      }
      give("data", data, key);
    }
    if (config_.training) read_labels(cifar);
  }

  void read_labels(bool cifar) {
    if (settings_.given("labeled") || settings_.given("labels-per-class") || settings_.given("subset")) return;
    if (!keys_.given("data.unlabeled_frac")) required("data.unlabeled_frac", "--labels-per-class");
    const double unlabelled = keys_.real("data.unlabeled_frac", 0);
    if (unlabelled == 0) return;
    if (cifar && unlabelled != 0.92) {  // The one share that has subset files.
      give("labels-per-class", std::to_string(std::lround(5000 * (1 - unlabelled))), "data.unlabeled_frac");
      give("seed", std::to_string(keys_.integer("data.data_seed", 0)), "data.data_seed");
      return;
    }
    if (cifar && !keys_.given("data.data_seed")) required("data.data_seed", "--subset");
    const fs::path folder = required("data.subset_path", "--subset");
    const fs::path file = folder / (cifar ? fmt::format("spc.4000_split.{}.txt", keys_.integer("data.data_seed", 0))
                                          : fmt::format("{}percent.txt", std::lround(100 * unlabelled)));
    std::error_code error;
    if (!fs::is_regular_file(file, error)) {
      throw InputError(
          fmt::format("{} leads to the subset file {}, which is missing. Correct it, or draw the labels "
                      "with --labels-per-class.",
                      keys_.origin("data.subset_path"), file.string()));
    }
    give("subset", file, "data.subset_path");
    if (stage_ == classifier && !cifar && fs::exists(folder / "val.txt", error)) config_.held_out = folder / "val.txt";
  }

  void read_files() {
    config_.folder =
        fs::absolute(settings_.given("logdir") ? settings_.text("logdir") : required("logging.folder", "--logdir"));
    settings_.forget("logdir");
    config_.tag = keys_.text("logging.write_tag", "paws");
    if (config_.tag.find('/') != std::string::npos || config_.tag.starts_with('.')) {
      throw InputError(
          fmt::format("{} is \"{}\", and must be a plain file name.", keys_.origin("logging.write_tag"), config_.tag));
    }
    const std::string key = (stage_ & pretraining) != 0 ? "meta.read_checkpoint" : "logging.pretrain_path";
    config_.start_origin = keys_.origin(key);
    if ((stage_ & pretraining) != 0) {
      if (keys_.flag("meta.load_checkpoint")) config_.start_file = keys_.text(key);
    } else if (config_.training && !settings_.given("load") && !settings_.given("init")) {
      config_.start_file = required(key, "--load");
    }
  }

  fs::path path_;
  int stage_;
  Settings& settings_;
  Settings keys_{other_keys()};
  SuncetConfig config_;
};

}  // namespace

SuncetConfig read_suncet_config(const fs::path& path, const std::string& stage, Settings& settings) {
  return Reader(path, stage, settings).read();
}

}  // namespace tacit
