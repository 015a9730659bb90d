#include "train/model.h"

#include <fmt/core.h>

#include <charconv>

#include "engine/error.h"
#include "engine/recompute.h"

namespace tacit {
namespace {

using enum SettingSpec::Type;
using enum SettingSpec::Role;

PixelStatistics statistics_of(const std::string& name) {
  if (name == "cifar10") return {{0.4914, 0.4822, 0.4465}, {0.2023, 0.1994, 0.2010}};
  if (name == "fashion") return {{0.286, 0.286, 0.286}, {0.353, 0.353, 0.353}};
  if (name == "signed") return {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
  if (name == "none") return {{0, 0, 0}, {1, 1, 1}};
  return {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
}

}  // namespace

bool adapts_gently(Settings& settings) {
  return settings.offers("adapt", "gentle") && settings.given("adapt") && settings.text("adapt") == "gentle";
}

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

void require_trunk(const SettingTexts& weights_settings) {
  if (!weights_settings.contains("widths")) return;
  throw InputError(
      "these are the weights of a dense run, which give a feature for each pixel and none for a whole image. Use them "
      "with `tacit match`, `tacit eval` or `tacit dense --init`.");
}

bool is_small(ImageSize size) { return std::max(size.height, size.width) <= 64; }

SettingSpecs model_settings() {
  return {
      {"arch", text, result,
       "resnet18, 34, 50, 101, 152 or 200; a wider one, as resnet50w2; wide_resnet28w2; or spherenet20"},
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

Model Model::resolve(Settings& settings, const Defaults& defaults) {
  const ImageSize size = resolve_size(settings, "image-size", defaults.image_size);
  const std::string arch = settings.text("arch", defaults.arch);
  const bool one_stem = !std::holds_alternative<ResNet>(Trunk::named(arch).network);
  const std::string stem = settings.text("stem", one_stem || is_small(size) ? "small" : "large");
  if (one_stem && stem != "small") {
    throw InputError(fmt::format("--arch {} has only the small stem. Leave out --stem, or choose a ResNet.", arch));
  }
  const double width = settings.real("width", defaults.width);
  // A checkpoint without a framing means the centre, so that default goes unrecorded.
  const bool framed = settings.given("framing") || defaults.framing != "centre";
  return {Trunk::named(arch, width, stem == "small"),
          size,
          statistics_of(settings.text("pixel-statistics", defaults.pixel_statistics)),
          fmt::format("{}, width {}, {} stem, image size {}", arch, width, stem, to_string(size)),
          framed && settings.text("framing", defaults.framing) == "whole",
          adapts_gently(settings)};
}

Model Model::recorded_in(const SettingTexts& checkpoint_settings) {
  require_trunk(checkpoint_settings);
  Settings settings(model_settings());
  for (const SettingSpec& spec : model_settings()) {
    if (const auto found = checkpoint_settings.find(spec.name); found != checkpoint_settings.end()) {
      settings.give(spec.name, found->second, "the checkpoint's " + spec.name);
    }
  }
  return resolve(settings, {});
}

Tensor Model::features(const Scope& scope, const Tensor& images) const {
  const Scope inner = frozen_statistics ? scope.with_frozen_statistics() : scope;
  return in_parts(images, [inner, *this](const Tensor& part) {
    return trunk(inner, standardize(part, pixel_statistics, inner.precision()));
  });
}

ViewRecipe Model::centre_view() const {
  if (whole_image) return {.size = image_size, .crop = WholeImage{}};
  return {.size = image_size, .crop = CenterCrop{is_small(image_size) ? 1 : 224. / 256}};
}

ImageSize image_size_for(const Dataset& data) {
  const ImageSize typical = data.typical_size();
  if (is_small(typical)) return typical;
  const int side = std::clamp(std::min(typical.height, typical.width) / 32 * 32, 32, 224);
  return {side, side};
}

}  // namespace tacit
