#include "weights/weights.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "engine/host_memory.h"
#include "run/run_folder.h"
#include "weights/hub.h"
#include "weights/import.h"
#include "weights/model_folder.h"
#include "weights/shards.h"
#include "weights/tensor_file.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// What cannot be read counts for nothing here, and is refused later.
size_t bytes_of_weights(const fs::path& weights) try {
  size_t total = 0;
  for (const fs::path& file : files_of_weights(weights)) {
    std::error_code absent;
    if (const size_t bytes = fs::file_size(file, absent); !absent) total += bytes;
  }
  return total;
} catch (const InputError&) {
  return 0;
}

// A file's tensors are held twice while they are converted or sent.
void require_room_to_read(const fs::path& path, const std::string& flag) {
  std::error_code absent;
  const fs::path file =
      fs::is_directory(path, absent) ? weights_in_model_folder(path).value_or(latest_checkpoint_in(path)) : path;
  const size_t size = bytes_of_weights(file), available = available_host_bytes(1);
  if (size <= available / 2) return;
  throw OutOfMemory(fmt::format("{}: reading {} needs {} MiB of main memory, and {} MiB is free.", flag, file.string(),
                                size >> 19, available >> 20));
}

fs::path path_of_weights(const fs::path& named, const std::string& flag, Observer& observer) try {
  return is_hub_name(named) ? fetch_from_hub(HubName::parse(named), observer).folder : named;
} catch (const InputError& error) {
  throw InputError(flag + ": " + error.what());
}

// Nothing for a run folder.
std::optional<Checkpoint> read_file_of_weights(fs::path path, Observer& observer) {
  std::error_code absent;
  if (fs::exists(latest_checkpoint_in(path), absent) || !saved_steps(path).empty()) return std::nullopt;
  refuse_tensorflow_checkpoint(path);
  path = weights_in_model_folder(path).value_or(path);
  if (fs::is_directory(path, absent)) return std::nullopt;

  Safetensors contents = read_tensor_file(path);
  // Either mark will do, so that damage to one cannot lead round the checksum.
  if (contents.metadata.contains("tacit_format") || contents.metadata.contains("crc32")) {
    return Checkpoint::unpack(std::move(contents), path);
  }
  return import_weights(std::move(contents), path, observer);
}

}  // namespace

Checkpoint load_weights(const fs::path& named, const std::string& flag, Observer& observer) {
  if (named.empty()) throw InputError(flag + " is missing. Name a run folder, a checkpoint or pretrained weights.");
  const fs::path path = path_of_weights(named, flag, observer);
  require_room_to_read(path, flag);
  try {
    if (std::optional<Checkpoint> weights = read_file_of_weights(path, observer)) return std::move(*weights);
  } catch (const InputError& error) {
    throw InputError(flag + ": " + error.what() + hub_name_hint(path));
  }
  return load_checkpoint(path, flag, observer);
}

Checkpoint load_weights_on_all_ranks(const fs::path& path, const std::string& flag, Communicator& world,
                                     Observer& observer) {
  Checkpoint weights;
  together(world, [&] {
    if (world.ranks().rank == 0) weights = load_weights(path, flag, observer);
  });
  broadcast_header(world, weights);
  if (world.ranks().count > 1) broadcast(world, weights.tensors);
  return weights;
}

SettingSpecs load_settings() {
  SettingSpecs specs{{"load", SettingSpec::Type::path, SettingSpec::Role::launch,
                      "A run folder, a checkpoint, or pretrained weights: a path, dinov2-small or hf:OWNER/REPO"}};
  for (SettingSpec spec : model_settings()) {
    if (spec.name == "image-size") spec.help = "N or HxW; default: the size that --load records";
    if (spec.name == "arch-options") {
      spec.help =
          "Corrects what no tensor tells, as in a ResNet's last-stride=1 or stem-padding=2, or a ViT's heads=12";
    }
    if (spec.name != "arch" && spec.name != "width" && spec.name != "stem") specs.push_back(spec);
  }
  return specs;
}

}  // namespace tacit
