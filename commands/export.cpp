#include "commands/export.h"

#include <fmt/core.h>

#include "commands/export_outputs.h"
#include "dist/together.h"
#include "evaluate/open_images.h"
#include "io/outputs.h"
#include "run/run_folder.h"
#include "run/work_meter.h"
#include "weights/export.h"
#include "weights/model_folder.h"
#include "weights/onnx.h"
#include "weights/pixel_choice.h"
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

// Safetensors hold the trunk alone.
void refuse_onnx_settings(const Settings& settings, const std::string& format) {
  for (const SettingSpec& spec : onnx_output_settings()) {
    if (!settings.given(spec.name)) continue;
    throw InputError(fmt::format("--{} needs --format onnx, as --format {} holds the trunk alone.", spec.name, format));
  }
}

void tell_what_safetensors_lack(const Model& model, Observer& observer) {
  const bool classifies = model.output == ModelSpec::Output::logits;
  if (!classifies && (model.output != ModelSpec::Output::head || model.head.empty())) return;
  observer.note(fmt::format("The {} that the run was scored with is not in this file. --format onnx includes it.",
                            classifies ? "classifier" : "head"));
}

void tell_outputs(const onnx::ScoredOutputs& scored, Observer& observer) {
  if (scored.embedding) {
    observer.note(fmt::format("Its output \"embedding\" is to be compared by cosines{}.",
                              scored.mirror ? ", and is the mean over an image and its mirror image" : ""));
  }
  if (scored.classes.empty()) return;
  observer.note(fmt::format(R"(Its output "probabilities" is for the {} classes in its metadata "classes".)",
                            scored.classes.size()));
  if (!scored.vote) return;
  observer.note(fmt::format(
      "They come from a vote, so the file holds the features of {} labelled images ({}). --probabilities=false leaves "
      "them out.",
      scored.vote->labels.size(), size_text(static_cast<double>(scored.vote->voters.bytes.size()))));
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
  require_trunk(weights.model);
  SingleProcess alone;
  Observer silence;  // A vote says it all again.
  fit_to_images(weights, settings, {open_voters(settings, alone, silence)}, silence);
  const Model model(weights.model);
  const std::optional<Vit> vit = Vit::named(model.arch, model.trunk_options());
  const std::string format = settings.text("format", out.extension() == ".onnx" ? "onnx"
                                                     : vit                      ? "timm"
                                                                                : "torchvision");
  if (vit && format == "torchvision")
    throw InputError("--format torchvision is for ResNets. For a ViT, use timm or onnx.");
  const bool as_onnx = format == "onnx";
  if (!as_onnx) refuse_onnx_settings(settings, format);
  const onnx::ScoredOutputs scored =
      as_onnx ? scored_outputs(weights, model, settings, observer) : onnx::ScoredOutputs();
  Safetensors trunk = exported_trunk(model, std::move(weights.tensors));
  if (vit && format == "timm") {
    fit_to_timm(*vit, trunk);
    if (const std::string difference = difference_in_timm(*vit, model.image_size); !difference.empty()) {
      observer.warn(
          fmt::format("timm {}, so its features will differ a little. --format onnx gives the same.", difference));
    }
  }
  if (!vit && !as_onnx && !model.arch_options.empty()) {
    observer.warn(
        fmt::format("the tensors do not show {}, so change torchvision's network to match. --format onnx "
                    "needs no change.",
                    model.trunk.details));
  }
  as_onnx ? file[0].write(to_onnx(model, trunk, scored)) : write_safetensors(file[0], trunk);
  file.commit();

  observer.note(fmt::format("The {} ({}) is in {}, as {}. It expects {} with mean {} and std {}.",
                            as_onnx ? "model" : "trunk", model.description(), out.string(),
                            as_onnx ? "ONNX" : "safetensors", model.pixels.is_picture() ? "RGB" : "levels from 0 to 1",
                            trunk.metadata.at("input.mean"), trunk.metadata.at("input.std")));
  tell_pixels(model, observer);
  as_onnx ? tell_outputs(scored, observer) : tell_what_safetensors_lack(model, observer);
  return {format, model.feature_width(), out, as_onnx ? scored.names() : std::vector<std::string>()};
}

}  // namespace

Command export_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"export", "Write a model for an ONNX runtime, or its trunk for PyTorch",
          "  tacit export --load runs/paws --out model.onnx\n"
          "  tacit export --load resnet50.pth --labeled examples/ --out model.onnx\n"
          "  tacit export --load runs/v2 --format torchvision --out trunk.safetensors",
          joined({load_settings(),
                  {{.name = "format",
                    .type = text,
                    .role = launch,
                    .help = "torchvision and timm are safetensors under their names; default: by --out's ending",
                    .choices = {"torchvision", "timm", "onnx"}},
                   {"out", path, launch, "The file to write; it may replace only an earlier export"}},
                  onnx_output_settings(),
                  {{"batch", integer, launch, "Labelled images to embed at a time (64, or fewer for a large ViT)", 1}},
                  device_settings(),
                  loader_settings()})};
}

ExportResult run_export(Settings& settings, Communicator& world, Observer& observer) {
  ExportResult result;
  together(world, [&] {
    if (world.ranks().rank == 0) result = write_export(settings, observer);
  });
  return result;
}

}  // namespace tacit
