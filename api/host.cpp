#include "api/host.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "api/access.h"
#include "io/inert_text.h"
#include "run/config_file.h"

namespace tacit::v2 {

tacit::Settings settings_from(SettingSpecs specs, const Settings& given) {
  tacit::Settings settings(std::move(specs));
  for (const auto& [key, text] : given) {
    std::string name = key;
    std::ranges::replace(name, '_', '-');
    require_argument(text.find('\0') == std::string::npos, key, "must not hold a null character");
    if (!settings.knows(name) && (name == "ranks" || name == "json")) {
      throw InputError(fmt::format("--{} is the program's alone. {}", name,
                                   name == "json"
                                       ? "A call returns its result."
                                       : "Start the ranks with mpirun, and pass their world or communicator."));
    }
    if (name != "config") settings.give_flag(name, text);
  }
  if (given.contains("config")) read_config_file(given.at("config"), settings);
  return settings;
}

void require_argument(bool condition, const std::string& name, const std::string& rule) {
  if (!condition) throw std::invalid_argument(fmt::format("{} {}.", name, rule));
}

bool is_rgb(const Images& images) { return images.bands == 3 && images.samples == Samples::u8; }

void require_images(const Images& images, const std::string& name) {
  constexpr std::array sample_bytes{1, 2, 4, 1, 2, 4, 4, 8};
  require_argument(images.bands >= 1 && images.bands <= max_bands, name,
                   fmt::format("must have from 1 to {} bands", max_bands));
  const int64_t each = int64_t{images.bands} * sample_bytes.at(static_cast<size_t>(images.samples));
  const int64_t bytes = std::ssize(images.pixels), pixels = ImageSize{images.height, images.width}.pixels();
  const bool positive = images.count > 0 && images.height > 0 && images.width > 0;
  require_argument(
      positive && pixels <= bytes && bytes % (each * pixels) == 0 && bytes / (each * pixels) == images.count, name,
      fmt::format("must hold an image or more, with {} bytes for each pixel, and has {} bytes for {} of {}x{}", each,
                  bytes, images.count, images.height, images.width));
}

std::vector<ListedImage> listed_images(const ImageList& images, const std::string& name) {
  require_argument(!images.empty(), name, "must hold an image or more");
  std::vector<ListedImage> listed;
  for (const auto& entry : images) {
    if (const auto* file = std::get_if<std::filesystem::path>(&entry)) {
      listed.emplace_back(*file);
      continue;
    }
    const auto& batch = std::get<Images>(entry);
    require_images(batch, fmt::format("{}[{}]", name, listed.size()));
    const ImageSize size{batch.height, batch.width};
    const StoredBands bands{batch.bands, batch.bands == 3, static_cast<SampleType>(batch.samples)};
    const size_t bytes = batch.pixels.size() / batch.count;
    for (int64_t i = 0; i < batch.count; ++i) {
      listed.emplace_back(BareImage{size, batch.pixels.subspan(i * bytes, bytes), bands});
    }
  }
  return listed;
}

Metrics metrics_of(const Scores& scores) {
  Metrics metrics;
  for (const Score& score : scores) metrics[score.name] = score.value;
  return metrics;
}

std::map<std::string, Metrics> parts_of(const Scores& scores) {
  std::map<std::string, Metrics> parts;
  for (const Score& score : scores) {
    if (!score.parts.empty()) parts[score.name] = {score.parts.begin(), score.parts.end()};
  }
  return parts;
}

std::vector<ViewRecipe> recipes_from(const std::vector<View>& views, ImageSize fallback) {
  require_argument(!views.empty(), "views", "must hold a view or more");
  std::vector<ViewRecipe> recipes;
  for (const View& view : views) {
    const auto within = [&](const char* member, double value, double least, double most) {
      require_argument(value >= least && value <= most, fmt::format("views[{}].{}", recipes.size(), member),
                       fmt::format("is {}, and must be from {} to {}", value, least, most));
      return value;
    };
    const ImageSize size = view.height == 0 && view.width == 0 ? fallback : ImageSize{view.height, view.width};
    within("height", size.height, 1, 4096);
    within("width", size.width, 1, 4096);
    within("max_area", view.max_area, 1e-4, 1);
    const ColorJitter jitter{within("jitter", view.jitter, 0, 1), within("brightness", view.brightness, 0, 10),
                             within("contrast", view.contrast, 0, 10), within("saturation", view.saturation, 0, 10),
                             within("hue", view.hue, 0, 0.5)};
    ViewRecipe recipe{size,
                      RandomCrop{within("min_area", view.min_area, 1e-4, view.max_area), view.max_area},
                      within("flip", view.flip, 0, 1),
                      {jitter, Grey{within("grey", view.grey, 0, 1)}, Blur{within("blur", view.blur, 0, 1)},
                       Solarize{within("solarize", view.solarize, 0, 1)}}};
    recipes.push_back(std::move(recipe));
  }
  return recipes;
}

Communicator& Host::world() const { return Access::communicator(context_.world); }

void Host::note(const std::string& text) {
  if (context_.on_message && context_.world.rank() == 0) context_.on_message(inert(text));
}

void Host::warn(const std::string& text) {
  if (context_.on_warning) context_.on_warning(inert(text));
}

void Host::progress(const tacit::Progress& progress) {
  if (!context_.on_step) return;
  context_.on_step({progress.step, progress.last_step, progress.epoch, progress.rate,
                    Metrics(progress.metrics.begin(), progress.metrics.end())});
}

void Host::abandon(const std::string& reason) {
  if (context_.on_rank_lost) context_.on_rank_lost(reason.empty() ? "another rank has reported a lost one" : reason);
}

int Host::stop_signal() {
  stopping_ = stopping_ || (context_.should_stop && context_.should_stop());
  return stopping_ ? SIGINT : 0;
}

void Host::working(const WorkDone& work) {
  if (const auto line = work_lines_.line_for(work)) note(*line);
  if (stepping_ || context_.world.size() > 1 || stop_signal() == 0) return;
  stopping_ = false;  // An encoder may be asked again.
  throw Stopped();
}

}  // namespace tacit::v2
