#include "train/exchange/export.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "train/exchange/model_folder.h"
#include "train/exchange/onnx.h"
#include "train/exchange/tensor_file.h"
#include "train/storage/outputs.h"
#include "train/storage/run_folder.h"
#include "train/weights.h"

namespace tacit::cli {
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

void write_export(Settings& settings, Console& console) {
  const fs::path out = settings.path("out");
  const std::string format = settings.text("format", out.extension() == ".onnx" ? "onnx" : "torchvision");
  if (out.empty()) throw InputError("--out is missing. Name a .safetensors or .onnx file.");
  if (is_checkpoint_name(out)) {
    throw InputError(fmt::format("--out {} is named as a run's checkpoints are. Choose another name.", out.string()));
  }
  const fs::path load = settings.path("load");
  Outputs file("--out", {{out, is_export}}, {weights_in_model_folder(load).value_or(load)});

  Checkpoint weights = load_weights(load, "--load", console);
  override_input(weights.settings, settings);
  const Model model = Model::recorded_in(weights.settings);
  const Safetensors trunk = exported_trunk(weights);
  format == "onnx" ? file[0].write(to_onnx(model, trunk)) : write_safetensors(file[0], trunk);
  file.commit();

  console.note(fmt::format("The trunk ({}) is in {}, as {}. It expects RGB with mean {} and std {}.", model.description,
                           out.string(), format == "onnx" ? "ONNX" : "safetensors", trunk.metadata.at("input.mean"),
                           trunk.metadata.at("input.std")));
  if (!settings.flag("json")) return;
  fmt::print("{}\n", to_json({{"format", format}, {"features", model.feature_width()}, {"out", out.string()}}));
}

int run_export(Settings& settings, Communicator& world) {
  Console console(world.ranks());
  together(world, [&] {
    if (world.ranks().rank == 0) write_export(settings, console);
  });
  return 0;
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
                    .help = "torchvision is safetensors under its names; default: by --out's ending",
                    .choices = {"torchvision", "onnx"}},
                   {"out", path, launch, "The file to write; it may replace only an earlier export"},
                   json_setting()}}),
          run_export};
}

}  // namespace tacit::cli
