#include "run/model_spec.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "engine/error.h"
#include "models/architecture.h"

namespace tacit {
namespace {

PixelStatistics statistics_of(const std::string& name) {
  if (name == "cifar10") return {{0.4914, 0.4822, 0.4465}, {0.2023, 0.1994, 0.2010}};
  if (name == "fashion") return {{0.286, 0.286, 0.286}, {0.353, 0.353, 0.353}};
  if (name == "signed") return {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
  if (name == "none") return {{0, 0, 0}, {1, 1, 1}};
  return {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
}

}  // namespace

ImageSize resolve_size(Settings& settings, const std::string& name, ImageSize fallback) {
  const std::string text = settings.text(name, to_string(fallback));
  const auto side = [&](const std::string& digits) {
    int value = 0;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, value).ptr == end && value >= 1 && value <= 4096) return value;
    throw InputError(fmt::format("--{} is \"{}\", and must be N or HxW, with sides from 1 to 4096.", name, text));
  };
  const size_t cross = text.find_first_of("xX");
  const ImageSize size{side(text.substr(0, cross)), side(cross == std::string::npos ? text : text.substr(cross + 1))};
  settings.resolve_as(name, to_string(size));
  return size;
}

bool is_small(ImageSize size) { return std::max(size.height, size.width) <= 64; }

SettingSpecs model_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {"arch", text, result, architecture_names()},
      {"width", real, result, "Multiplies every layer's channels", 0.01, 64},
      {.name = "stem",
       .type = text,
       .role = result,
       .help = "small (3x3, no pooling) is the default up to 64 pixels",
       .choices = {"small", "large"}},
      {"image-size", text, result, "N or HxW; default: what suits the data"},
      {.name = "pixel-statistics",
       .type = text,
       .role = result,
       .help = "Whose mean and deviation standardise the pixels; none gives 0 to 1, and signed -1 to 1",
       .choices = {"imagenet", "cifar10", "fashion", "none", "signed"}},
      {.name = "framing",
       .type = text,
       .role = result,
       .help = "Outside training, show the model an image's centre, or the whole of it stretched",
       .choices = {"centre", "whole"}},
  };
}

ModelSpec ModelSpec::resolve(Settings& settings, const Defaults& defaults) {
  ModelSpec model{.arch = settings.text("arch", defaults.arch),
                  .width = settings.real("width", defaults.width),
                  .image_size = resolve_size(settings, "image-size", defaults.image_size),
                  .statistics_name = settings.text("pixel-statistics", defaults.pixel_statistics),
                  .whole_image = settings.text("framing", defaults.framing) == "whole"};
  model.pixel_statistics = statistics_of(model.statistics_name);
  const bool has_stems = architecture_of(model.arch).has_stems;
  model.small_stem = settings.text("stem", !has_stems || is_small(model.image_size) ? "small" : "large") == "small";
  if (!has_stems && !model.small_stem) {
    throw InputError(
        fmt::format("--arch {} has only the small stem. Leave out --stem, or choose a ResNet.", model.arch));
  }
  return model;
}

ModelSpec ModelSpec::of_settings(const SettingTexts& recorded) {
  Settings settings(model_settings());
  settings.inherit(recorded, "the checkpoint's");
  return resolve(settings, {});
}

SettingTexts ModelSpec::settings() const {
  if (!has_trunk())
    return {{"widths", fmt::format("{}", fmt::join(widths, ","))}, {"image-size", to_string(image_size)}};
  return {{"arch", arch},
          {"width", to_text(width)},
          {"stem", small_stem ? "small" : "large"},
          {"image-size", to_string(image_size)},
          {"pixel-statistics", statistics_name},
          {"framing", whole_image ? "whole" : "centre"}};
}

std::string ModelSpec::description() const {
  if (!has_trunk()) return fmt::format("{}, widths {}", arch, fmt::join(widths, ","));
  return fmt::format("{}, width {}, {} stem, image size {}", arch, width, small_stem ? "small" : "large",
                     to_string(image_size));
}

bool override_input(ModelSpec& model, Settings& settings) {
  const bool size = settings.given("image-size"), statistics = settings.given("pixel-statistics");
  if (size) model.image_size = resolve_size(settings, "image-size", {});
  if (statistics) model.pixel_statistics = statistics_of(model.statistics_name = settings.text("pixel-statistics"));
  if (settings.given("framing")) model.whole_image = settings.text("framing") == "whole";
  return size || statistics || settings.given("framing");
}

void require_trunk(const ModelSpec& model) {
  if (model.has_trunk()) return;
  throw InputError(
      "these are the weights of a dense run, which give a feature for each pixel and none for a whole image. Use them "
      "with `tacit match`, `tacit eval` or `tacit dense --init`.");
}

}  // namespace tacit
