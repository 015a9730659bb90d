#include "commands/export.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "io/outputs.h"
#include "run/run_folder.h"
#include "weights/export.h"
#include "weights/model_folder.h"
#include "weights/onnx.h"
#include "weights/tensor_file.h"
#include "weights/timm_export.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

bool is_export(const fs::path& file) try {
  return read_tensor_file(file).metadata.contains("input.steps");
} catch (const InputError&) {
  return false;
}

// A run would take such a file for its own, or replace it.
bool is_checkpoint_name(const fs::path& file) {
  const std::string name = file.filename();
  return file.filename() == latest_checkpoint_in("") ||
         (name.starts_with("step-") && file.filename() == checkpoint_in("", std::strtoll(&name[5], nullptr, 10)));
}

ExportResult write_export(Settings& settings, Observer& observer) {
  const fs::path out = settings.path("out");
  if (out.empty()) throw InputError("--out is missing. Name a .safetensors or .onnx file.");
  if (is_checkpoint_name(out)) {
    throw InputError(fmt::format("--out {} is named as a run's checkpoints are. Choose another name.", out.string()));
  }
  const fs::path load = settings.path("load");
  Outputs file("--out", {{out, is_export}}, {weights_in_model_folder(load).value_or(load)});

  Checkpoint weights = load_weights(load, "--load", observer);
  override_input(weights.model, settings);
  const Model model(weights.model);
  const std::optional<Vit> vit = Vit::named(model.arch, model.trunk_options());
  const std::string format = settings.text("format", out.extension() == ".onnx" ? "onnx"
                                                     : vit                      ? "timm"
                                                                                : "torchvision");
  if (vit && format == "torchvision")
    throw InputError("--format torchvision is for ResNets. For a ViT, use timm or onnx.");
  Safetensors trunk = exported_trunk(model, std::move(weights.tensors));
  if (vit && format == "timm") {
    fit_to_timm(*vit, trunk);
    if (const std::string difference = difference_in_timm(*vit, model.image_size); !difference.empty()) {
      observer.warn(
          fmt::format("timm {}, so its features will differ a little. --format onnx gives the same.", difference));
    }
  }
  format == "onnx" ? file[0].write(to_onnx(model, trunk)) : write_safetensors(file[0], trunk);
  file.commit();

  observer.note(fmt::format("The trunk ({}) is in {}, as {}. It expects RGB with mean {} and std {}.",
                            model.description(), out.string(), format == "onnx" ? "ONNX" : "safetensors",
                            trunk.metadata.at("input.mean"), trunk.metadata.at("input.std")));
  return {format, model.feature_width(), out};
}

}  // namespace

Command export_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"export", "Write a trunk for PyTorch or an ONNX runtime",
          "  tacit export --load runs/v2 --format torchvision --out trunk.safetensors\n"
          "  tacit export --load runs/v2 --format onnx --out trunk.onnx",
          joined({load_settings(),
                  {{.name = "format",
                    .type = text,
                    .role = launch,
                    .help = "torchvision and timm are safetensors under their names; default: by --out's ending",
                    .choices = {"torchvision", "timm", "onnx"}},
                   {"out", path, launch, "The file to write; it may replace only an earlier export"}}})};
}

ExportResult run_export(Settings& settings, Communicator& world, Observer& observer) {
  ExportResult result;
  together(world, [&] {
    if (world.ranks().rank == 0) result = write_export(settings, observer);
  });
  return result;
}

}  // namespace tacit
