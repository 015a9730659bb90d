#include "weights/start.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "dist/together.h"
#include "io/hash.h"
#include "models/architecture.h"
#include "models/local_feature_net.h"
#include "weights/traced_trunk.h"

namespace tacit {
namespace {

constexpr std::string_view encoder = "encoder.";

std::string fingerprint_of(const NamedArrays& tensors) {
  uint64_t hash = 0;
  for (const auto& [name, array] : tensors) {
    if (!name.starts_with(encoder)) continue;
    hash = hash_bytes({reinterpret_cast<const uint8_t*>(array.bytes.data()), array.bytes.size()}, hash);
  }
  return fmt::format("{:016x}", hash);
}

// Without "encoder.". A network for pixels is all trunk.
std::vector<std::string> trunk_tensors_of(const Checkpoint& source) {
  std::vector<std::string> names;
  if (source.model.has_trunk()) {
    for (const auto& [name, shape] : TracedTrunk(Model(source.model)).tensors()) names.push_back(name);
    return names;
  }
  for (const auto& [name, array] : source.tensors) {
    if (name.starts_with(encoder)) names.push_back(name.substr(encoder.size()));
  }
  return names;
}

// The trained network's weights and statistics, by name.
std::map<std::string, const Variable*> encoder_variables(const State& state) {
  std::map<std::string, const Variable*> variables;
  for (const VariableGroup* group : state.origins_of("encoder")) {
    for (const Variable& variable : group->variables()) variables[variable.name] = &variable;
  }
  return variables;
}

// "fc.2.bias" gives "fc".
std::string head_of(const Variable& variable) { return variable.name.substr(0, variable.name.find('.')); }

}  // namespace

void give_model_of(const ModelSpec& model, Settings& settings) {
  if (settings.knows("arch")) {
    require_trunk(model);
  } else if (model.has_trunk()) {
    throw InputError("--init must name a run of `tacit dense`.");
  }
  std::vector<std::string> names{"arch",           "arch-options", "width", "stem", "pixel-statistics",
                                 "resize-options", "widths"};
  if (model.has_trunk() && architecture_of(model.arch).one_image_size) names.emplace_back("image-size");
  if (model.has_trunk()) {
    // An identity run, say, keeps its own framing, unless the weights were published for whole images.
    if (model.whole_image && !model.resize.is_default()) names.emplace_back("framing");
    if (settings.given("arch-options")) settings.give_instead("arch-options", corrected_arch_options(model, settings));
    if (settings.given("resize-options")) {
      settings.give_instead("resize-options", model.resize.with(settings.text("resize-options")).text());
    }
  }
  settings.inherit(model.settings(), "the weights'", names);
  if (!model.has_trunk()) {
    settings.inherit({{"network", model.arch == LocalFeatureNet::name ? "local" : "geo"}}, "the weights'");
  }
}

StartingWeights load_starting_weights(Settings& settings, const std::string& name, Communicator& world,
                                      Observer& observer) {
  StartingWeights start{.flag = "--" + name, .from_hub = find_hub_start(settings, name, world, observer)};
  start.path = settings.path(name);
  if (!settings.given(name)) return start;
  together(world, [&] {
    if (world.ranks().rank != 0) return;
    start.run = load_weights(start.from_hub ? start.from_hub->snapshot.folder : start.path, start.flag, observer);
    start.fingerprint = fingerprint_of(start.run.tensors);
  });
  broadcast(world, start.fingerprint);
  broadcast_header(world, start.run);
  together(world, [&] { give_model_of(start.run.model, settings); });
  return start;
}

NamedArrays StartingWeights::initial_values(const State& state, uint64_t seed) const {
  if (fingerprint.empty()) return state.initial_values(seed);
  const auto refuse = [&](const std::string& fault) {
    throw InputError(fmt::format("{} {} has {}. Use its {}.", flag, path.string(), fault,
                                 !run.model.has_trunk()                  ? "--network and --widths"
                                 : run.model.settings().contains("stem") ? "--arch, --width, --stem and --image-size"
                                                                         : "--arch, --arch-options and --width"));
  };
  const auto ours = encoder_variables(state);
  for (const std::string& name : trunk_tensors_of(run)) {
    if (!ours.contains(name)) refuse(fmt::format("{}{}, which this model lacks", encoder, name));
  }

  std::set<std::string> new_heads{"classifier"};
  for (const auto& [name, variable] : ours) {
    const auto found = run.tensors.find(std::string(encoder) + name);
    if (found != run.tensors.end() && found->second.shape == saved_shape(*variable)) continue;
    if (variable->stage) refuse(fmt::format("no {}{} of shape {}", encoder, name, to_string(saved_shape(*variable))));
    new_heads.insert(head_of(*variable));
  }
  NamedArrays taken;
  for (const VariableGroup* group : state.origins_of("encoder")) {
    for (const Variable& variable : group->variables()) {
      if (!variable.stage && new_heads.contains(head_of(variable))) continue;
      taken[group->name() + "." + variable.name] = run.tensors.at(std::string(encoder) + variable.name);
    }
  }
  return state.initial_values(seed, std::move(taken));
}

}  // namespace tacit
