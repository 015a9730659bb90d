#include "train/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "data/hash.h"
#include "dist/together.h"
#include "engine/host_memory.h"
#include "train/exchange/import.h"
#include "train/exchange/model_folder.h"
#include "train/exchange/names.h"
#include "train/exchange/tensor_file.h"
#include "train/model.h"
#include "train/storage/run_folder.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view encoder = "encoder.";
constexpr std::array input_settings{"image-size", "pixel-statistics", "framing"};

// "encoder.fc.2.bias" gives "fc", and a tensor outside the encoder nothing.
std::string part_of(const std::string& name) {
  if (!name.starts_with(encoder)) return "";
  return name.substr(encoder.size(), name.find('.', encoder.size()) - encoder.size());
}

std::string fingerprint_of(const NamedArrays& tensors) {
  uint64_t hash = 0;
  for (const auto& [name, array] : tensors) {
    if (!name.starts_with(encoder)) continue;
    hash = hash_bytes({reinterpret_cast<const uint8_t*>(array.bytes.data()), array.bytes.size()}, hash);
  }
  return fmt::format("{:016x}", hash);
}

// A file's tensors are held twice while they are converted or sent.
void require_room_to_read(const fs::path& path, const std::string& flag) {
  std::error_code absent;
  const fs::path file =
      fs::is_directory(path, absent) ? weights_in_model_folder(path).value_or(latest_checkpoint_in(path)) : path;
  const size_t size = fs::file_size(file, absent), available = available_host_bytes(1);
  if (absent || size <= available / 2) return;
  throw OutOfMemory(fmt::format("{}: reading {} needs {} MiB of main memory, and {} MiB is free.", flag, file.string(),
                                size >> 19, available >> 20));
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
  check_model_config(path, observer);
  return import_weights(std::move(contents), path, observer);
}

}  // namespace

Checkpoint load_weights(const fs::path& path, const std::string& flag, Observer& observer) {
  if (path.empty()) throw InputError(flag + " is missing. Name a run folder, a checkpoint or pretrained weights.");
  require_room_to_read(path, flag);
  try {
    if (std::optional<Checkpoint> weights = read_file_of_weights(path, observer)) return std::move(*weights);
  } catch (const InputError& error) {
    throw InputError(flag + ": " + error.what());
  }
  return load_checkpoint(path, flag, observer);
}

Checkpoint load_weights_on_all_ranks(const fs::path& path, const std::string& flag, Communicator& world,
                                     Observer& observer) {
  Checkpoint weights;
  together(world, [&] {
    if (world.ranks().rank == 0) weights = load_weights(path, flag, observer);
  });
  if (world.ranks().count == 1) return weights;
  Safetensors packed = std::move(weights).pack();
  broadcast(world, packed.metadata);
  broadcast(world, packed.tensors);
  return Checkpoint::unpack(std::move(packed), path);
}

SettingSpecs load_settings() {
  SettingSpecs specs{{"load", SettingSpec::Type::path, SettingSpec::Role::launch,
                      "A run folder, a checkpoint, or pretrained weights"}};
  for (SettingSpec spec : model_settings()) {
    if (spec.name == "image-size") spec.help = "N or HxW; default: the size that --load records";
    if (std::ranges::count(input_settings, spec.name) > 0) specs.push_back(spec);
  }
  return specs;
}

void override_input(SettingTexts& weights_settings, Settings& settings) {
  for (const char* name : input_settings) {
    if (settings.given(name)) weights_settings[name] = settings.text(name);
  }
}

void give_model_of(const SettingTexts& weights_settings, Settings& settings) {
  if (settings.knows("widths")) {
    if (!weights_settings.contains("widths")) throw InputError("--init must name a run of `tacit dense`.");
    return settings.give("widths", weights_settings.at("widths"), "the weights' widths");
  }
  require_trunk(weights_settings);
  for (const std::string name : {"arch", "width", "stem", "pixel-statistics"}) {
    if (weights_settings.contains(name)) settings.give(name, weights_settings.at(name), "the weights' " + name);
  }
  // A SphereNet's last layer covers its whole feature map.
  if (weights_settings.contains("image-size") && settings.given("arch") &&
      settings.text("arch").starts_with("spherenet")) {
    settings.give("image-size", weights_settings.at("image-size"), "the weights' image-size");
  }
}

StartingWeights load_starting_weights(Settings& settings, const std::string& name, Communicator& world,
                                      Observer& observer) {
  if (!settings.given(name)) return {};
  StartingWeights start;
  together(world, [&] {
    if (world.ranks().rank != 0) return;
    start.run = load_weights(settings.path(name), "--" + name, observer);
    start.fingerprint = fingerprint_of(start.run.tensors);
  });
  for (std::string* text : {&start.fingerprint, &start.run.method, &start.run.data, &start.run.init})
    broadcast(world, *text);
  broadcast(world, start.run.settings);
  together(world, [&] { give_model_of(start.run.settings, settings); });
  return start;
}

void take_weights(const NamedArrays& source, const fs::path& path, NamedArrays& arrays, const std::string& flag) {
  for (const auto& [name, array] : source) {
    if (part_of(name) == "unet" && !(arrays.contains(name) && arrays.at(name).shape == array.shape)) {
      throw InputError(
          fmt::format("{} {} has another {} than this model. Use its --widths.", flag, path.string(), name));
    }
    if (is_trunk_part(part_of(name)) && !arrays.contains(name)) {
      throw InputError(fmt::format("{} {} has {}, which this model lacks. Use its --arch.", flag, path.string(), name));
    }
  }
  std::set<std::string> left_alone{"", "classifier"};
  for (const auto& [name, array] : arrays) {
    if (source.contains(name) && source.at(name).shape == array.shape) continue;
    if (is_trunk_part(part_of(name)) || part_of(name) == "unet") {
      throw InputError(fmt::format("{} {} has no {} of shape {}. Use its --arch, --width, --stem and --image-size.",
                                   flag, path.string(), name, to_string(array.shape)));
    }
    left_alone.insert(part_of(name));
  }
  for (auto& [name, array] : arrays) {
    if (left_alone.contains(part_of(name))) continue;
    array = source.at(name);
    if (const auto key = arrays.find("key_" + name); key != arrays.end()) key->second = array;
  }
}

}  // namespace tacit
