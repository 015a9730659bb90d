#include "run/checkpoint.h"

#include <fmt/core.h>
#include <zlib.h>

#include <charconv>
#include <sstream>
#include <utility>

#include "dist/together.h"
#include "io/unicode.h"
#include "run/migrations.h"

namespace tacit {
namespace {

using Texts = std::map<std::string, std::string>;

// CRC-32 over the other metadata and the tensors, in the order of their names.
std::string checksum(const Safetensors& contents) {
  uLong crc = 0;
  const auto add = [&](const auto& bytes) {
    if (!bytes.empty()) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  for (const auto& [key, value] : contents.metadata) {
    if (key != "crc32") add(fmt::format("{}={}\n", key, value));
  }
  for (const auto& [name, array] : contents.tensors) {
    add(fmt::format("{} {} {}\n", name, name_of(array.dtype), to_string(array.shape)));
    add(array.bytes);
  }
  return fmt::format("{:08x}", crc);
}

Texts with_prefix(const Texts& metadata, const std::string& prefix) {
  Texts found;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(prefix)) found[key.substr(prefix.size())] = value;
  }
  return found;
}

// A line for each. A folder's name need not be UTF-8, as the file's header must, so bytes are escaped as in a URL.
std::string lines_of(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) {
    for (const unsigned char c : name) {
      text += c < ' ' || c > '~' || c == '%' ? fmt::format("%{:02X}", c) : std::string(1, static_cast<char>(c));
    }
    text += '\n';
  }
  return text;
}

std::vector<std::string> names_in(const std::string& text) {
  std::vector<std::string> names;
  std::istringstream lines(text);
  for (std::string name; std::getline(lines, name); names.push_back(composed(name))) {
    for (size_t at = 0; (at = name.find('%', at)) != std::string::npos && at + 2 < name.size(); ++at) {
      uint8_t byte = 0;
      std::from_chars(&name[at + 1], name.data() + at + 3, byte, 16);
      name.replace(at, 3, 1, static_cast<char>(byte));
    }
  }
  return names;
}

template <class T>
T number_in(const std::string& text) {
  T number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

void pack_tally(const EpochTally& tally, Texts& metadata) {
  if (tally.steps > 0) metadata["epoch_steps"] = std::to_string(tally.steps);
  for (const auto& [name, sum] : tally.sums) metadata["epoch_sum." + name] = fmt::format("{}", sum);
  const auto pack_best = [&](const std::string& key, const EpochTally::Best& best) {
    if (best.epoch == 0) return;
    metadata[key] = fmt::format("{}", best.value);
    metadata[key + "_epoch"] = std::to_string(best.epoch);
  };
  pack_best("best_loss", tally.lowest_loss);
  pack_best("best_score", tally.highest_score);
}

EpochTally unpack_tally(Texts& metadata) {
  const auto best = [&](const std::string& key) {
    return EpochTally::Best{number_in<int64_t>(metadata[key + "_epoch"]), number_in<double>(metadata[key])};
  };
  EpochTally tally{.steps = number_in<int64_t>(metadata["epoch_steps"]),
                   .lowest_loss = best("best_loss"),
                   .highest_score = best("best_score")};
  for (const auto& [name, sum] : with_prefix(metadata, "epoch_sum.")) tally.sums[name] = number_in<double>(sum);
  return tally;
}

}  // namespace

Safetensors Checkpoint::pack() && {
  Safetensors contents{.tensors = std::move(tensors),
                       .metadata = {{"tacit_format", std::to_string(format_version)},
                                    {"method", method},
                                    {"step", std::to_string(step)},
                                    {"loss", fmt::format("{}", loss)},
                                    {"data", data},
                                    {"model", model.to_json()}}};
  if (!init.empty()) contents.metadata["init"] = init;
  for (const auto& [name, value] : settings) contents.metadata["setting." + name] = value;
  for (const auto& [problem, choice] : tuning) contents.metadata["tuning." + problem] = choice;
  if (!data_digest.empty()) contents.metadata["data_digest"] = data_digest;
  if (finished) contents.metadata["finished"] = "true";
  if (!classes.empty()) contents.metadata["classes"] = lines_of(classes);
  pack_tally(tally, contents.metadata);
  contents.metadata["crc32"] = checksum(contents);
  return contents;
}

Checkpoint Checkpoint::unpack(Safetensors contents, const std::filesystem::path& path) {
  const auto field = [&](const char* key) {
    const auto found = contents.metadata.find(key);
    if (found != contents.metadata.end()) return found->second;
    throw InputError(fmt::format("{} is not a tacit checkpoint: it has no \"{}\".", path.string(), key));
  };
  if (const long version = std::strtol(field("tacit_format").c_str(), nullptr, 10); version > format_version) {
    throw NewerFormat(fmt::format("{} has format {}, and this tacit reads formats up to {}. Upgrade tacit.",
                                  path.string(), version, format_version));
  }
  if (field("crc32") != checksum(contents)) {
    throw InputError(fmt::format("{} is damaged: its checksum does not match its contents.", path.string()));
  }
  Checkpoint checkpoint{.method = field("method"),
                        .step = number_in<int64_t>(field("step")),
                        .loss = number_in<double>(field("loss")),
                        .settings = with_prefix(contents.metadata, "setting."),
                        .data = field("data"),
                        .init = contents.metadata["init"],
                        .tuning = with_prefix(contents.metadata, "tuning."),
                        .tensors = std::move(contents.tensors),
                        .finished = contents.metadata["finished"] == "true",
                        .classes = names_in(contents.metadata["classes"]),
                        .tally = unpack_tally(contents.metadata),
                        .data_digest = contents.metadata["data_digest"]};
  if (contents.metadata.contains("model")) {
    checkpoint.model = ModelSpec::from_json(field("model"), path.string());
  } else {
    first_format::upgrade(checkpoint);
  }
  return checkpoint;
}

void broadcast_header(Communicator& world, Checkpoint& checkpoint) {
  if (world.ranks().count == 1) return;
  NamedArrays tensors = std::exchange(checkpoint.tensors, {});
  Safetensors header = std::move(checkpoint).pack();
  broadcast(world, header.metadata);
  checkpoint = Checkpoint::unpack(std::move(header), "rank 0's checkpoint");
  checkpoint.tensors = std::move(tensors);
}

}  // namespace tacit
