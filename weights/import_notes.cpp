#include "weights/import_notes.h"

#include <fmt/ranges.h>

#include "io/stored_array.h"
#include "models/key_values.h"
#include "models/vit.h"

namespace tacit {
namespace {

void tell_network(const ForeignNetwork& network, const Model& model, Observer& observer) {
  const std::string left_out =
      network.left_out.empty() ? "" : printable(fmt::format("; left out: {}", fmt::join(network.left_out, ", ")));
  if (model.is_transformer()) {
    observer.note(
        fmt::format("import  {}, for images of {}{}", network_in_words(model), to_string(model.image_size), left_out));
  } else {
    observer.note(fmt::format("import  {}, width {}, {} stem{}{}", model.arch, model.width,
                              model.small_stem ? "small" : "large",
                              model.arch_options.empty() ? "" : " (" + model.arch_options + ")", left_out));
  }
  if (network.passed_over.empty()) return;
  observer.note(fmt::format(R"(        the file holds {} networks; took "{}", and not "{}")",
                            network.passed_over.size() + 1, printable(network.prefix),
                            printable(fmt::format("{}", fmt::join(network.passed_over, R"(" or ")")))));
}

// Flags may yet override the input, and the options.
void tell_config(const ModelConfig& config, const Model& model, Observer& observer) {
  if (!config.unread.empty()) {
    observer.warn(fmt::format("config.json is neither timm's nor transformers', so these of its keys are not read: {}.",
                              printable(fmt::format("{}", fmt::join(config.unread, ", ")))));
  }
  std::string flags;
  if (!config.resnet_options.empty() && !model.is_transformer()) flags = " --arch-options " + config.resnet_options;
  for (const auto& [name, text] : config.input) flags += fmt::format(" --{} {}", name, text);
  if (!config.origin.empty() && !flags.empty()) observer.note(fmt::format("        from {}:{}", config.origin, flags));
}

void tell_assumptions(const ForeignNetwork& network, const ModelConfig& config, const Model& model,
                      Observer& observer) {
  if (const std::optional<Vit> vit = Vit::named(model.arch, model.trunk_options())) {
    if (config.whole && config.origin.empty() && !config.input.empty()) return;
    return observer.note(fmt::format(
        "        read as {}'s: heads={}, and {} statistics; --arch-options and --pixel-statistics can correct that",
        network.library, vit->heads, model.statistics_name));
  }
  if (config.whole || !model.arch.starts_with("resnet")) return;
  auto assumed = key_values(
      fmt::format("last-stride=2,{}{}", model.small_stem ? "stem-padding=1,stem-pool=none," : "", model.arch_options),
      "");
  for (const auto& [key, value] : key_values(config.resnet_options, "")) assumed.erase(key);
  std::vector<std::string> options;
  options.reserve(assumed.size());
  for (const auto& [key, value] : assumed) options.push_back(fmt::format("{}={}", key, value));
  if (options.empty()) return;
  observer.note(fmt::format("        no tensor tells, so {} is assumed unless --arch-options says otherwise",
                            fmt::join(options, ",")));
}

}  // namespace

std::string network_in_words(const ModelSpec& model) {
  if (!model.arch_options.empty()) return fmt::format("{} ({})", model.arch, model.arch_options);
  return fmt::format("{} of width {}", model.arch, model.width);
}

void tell_import(const ForeignNetwork& network, const ModelConfig& config, const Model& model, Observer& observer) {
  tell_network(network, model, observer);
  tell_config(config, model, observer);
  if (network.grey) {
    observer.note(fmt::format("        made for grey images, so it sees their luma, with mean {} and deviation {}",
                              model.pixel_statistics.mean[0], model.pixel_statistics.deviation[0]));
  }
  if (model.channels() != 3 && model.pixels.ranges.empty()) {
    observer.note(fmt::format("        made for {} bands; give the --pixel-range{} that it was trained with",
                              model.channels(),
                              config.input.contains("pixel-statistics") ? "" : " and --pixel-statistics"));
  }
  tell_assumptions(network, config, model, observer);
}

}  // namespace tacit
