#include "data/pairs/synthetic/rig.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <map>
#include <optional>

#include "engine/error.h"
#include "io/input_file.h"
#include "io/json.h"
#include "io/stored_array.h"
#include "io/text.h"

namespace tacit::synthetic {
namespace {

using Json = nlohmann::json;

// Without side, numbers and punctuation. The first of a part is the one that messages give.
constexpr std::array<std::pair<std::string_view, Part>, 17> part_names = {{
    {"spine", Part::chest},
    {"chest", Part::chest},
    {"neck", Part::head},
    {"head", Part::head},
    {"upperarm", Part::upper_arm},
    {"arm", Part::upper_arm},
    {"lowerarm", Part::forearm},
    {"forearm", Part::forearm},
    {"wrist", Part::hand},
    {"hand", Part::hand},
    {"upperleg", Part::thigh},
    {"upleg", Part::thigh},
    {"thigh", Part::thigh},
    {"lowerleg", Part::shin},
    {"leg", Part::shin},
    {"calf", Part::shin},
    {"foot", Part::foot},
}};

// Ours for a name such as "upperarm01.L", "thigh_r" or "mixamorig:LeftForeArm".
std::optional<int> bone_called(std::string_view full_name) {
  std::string name = sources::lowercase(full_name.substr(full_name.rfind(':') + 1));
  int side = 0;
  for (const auto& [word, sign] : {std::pair<std::string, int>{"left", 1}, {"right", -1}}) {
    if (name.starts_with(word)) {
      name.erase(0, word.size());
      side = sign;
    } else if (name.ends_with(std::string{'.', word[0]}) || name.ends_with(std::string{'_', word[0]})) {
      name.pop_back();
      side = sign;
    }
  }
  std::erase_if(name, [](char c) { return c < 'a' || c > 'z'; });
  for (const auto& [known, part] : part_names) {
    if (name == known && (side != 0) == (part > Part::head)) return bone_index(part, side);
  }
  return {};
}

class JsonFile {
 public:
  explicit JsonFile(const std::string& path) try
      : path_(path), root_(parse_json(read_text_within(path, most_text_bytes), path)) {
  } catch (const Json::parse_error& error) {
    refuse_damaged(path, fmt::format("it stops being JSON at byte {}", error.byte));
  } catch (const Json::out_of_range&) {
    refuse_damaged(path, "a number is too large");
  }

  const Json& object(const char* key) const {
    if (!root_.contains(key) || !root_[key].is_object()) refuse(fmt::format("it has no object called \"{}\"", key));
    return root_[key];
  }

  size_t vertex(const Json& index, size_t count, const std::string& owner) const {
    if (index.is_number_unsigned() && index.get<size_t>() < count) return index.get<size_t>();
    refuse(fmt::format("{} names a vertex that is not among the mesh's {}", printable(owner), count));
  }

  [[noreturn]] void refuse(std::string_view why) const {
    throw InputError(fmt::format("{}: {}. docs/pairs.md describes a rigged mesh.", path_, why));
  }

 private:
  std::string path_;
  Json root_;
};

bool is_moderate(const Json& number) { return number.is_number() && std::abs(number.get<double>()) < 1e9; }

// The file's bones, each with the one of ours that it moves with.
class Skeleton {
 public:
  Skeleton(const std::string& path, std::span<const Vec3> vertices) : file_(path) {
    for (const auto& item : file_.object("bones").items()) {
      const Json& bone = item.value();
      const bool has_parent = bone.contains("parent") && bone["parent"].is_string();
      bones_[item.key()] = {has_parent ? bone["parent"].get<std::string>() : "", head_of(item.key(), bone, vertices),
                            bone_called(item.key())};
    }
    // The lowest fifth of the spine belongs to the pelvis, as the waist is where a figure bends.
    const Vec3 hips = between(joint(bone_index(Part::thigh, 1)), joint(bone_index(Part::thigh, -1)), 0.5F);
    const Segment trunk = {hips, joint(bone_index(Part::head))};
    for (auto& [name, bone] : bones_) {
      if (bone.ours == bone_index(Part::chest) && trunk.along(bone.head) < 0.2F) bone.ours.reset();
    }
    joints[0] = hips;
    for (int ours = 1; ours < bone_count; ++ours) joints[ours] = joint(ours);
  }

  bool has(const std::string& name) const { return bones_.contains(name); }

  // Its own, or else that of its nearest ancestor with one, or else the pelvis.
  int ours(const std::string& name) const {
    for (const FileBone* bone : lineage(name)) {
      if (bone->ours) return *bone->ours;
    }
    return bone_index(Part::pelvis);
  }

  std::array<Vec3, bone_count> joints;

 private:
  struct FileBone {
    std::string parent;
    Vec3 head;
    std::optional<int> ours;
  };

  // A position, or the name of a joint, which is the mean of some vertices.
  Vec3 head_of(const std::string& name, const Json& bone, std::span<const Vec3> vertices) const {
    if (!bone.contains("head")) file_.refuse(fmt::format("the bone {} has no head", printable(name)));
    const Json& head = bone["head"];
    if (head.is_array() && head.size() == 3 && std::ranges::all_of(head, is_moderate)) {
      return {head[0].get<float>(), head[1].get<float>(), head[2].get<float>()};
    }
    const Json& joints = file_.object("joints");
    const auto joint = head.is_string() ? joints.find(head.get<std::string>()) : joints.end();
    if (joint == joints.end() || joint->empty()) {
      file_.refuse(fmt::format("the head of {} is neither three numbers nor a joint", printable(name)));
    }
    Vec3 sum;
    for (const Json& index : *joint) sum += vertices[file_.vertex(index, vertices.size(), joint.key())];
    return sum * (1 / static_cast<float>(joint->size()));
  }

  // The bone, its parent, and so on.
  std::vector<const FileBone*> lineage(const std::string& name) const {
    std::vector<const FileBone*> line = {&bones_.at(name)};
    while (!line.back()->parent.empty()) {
      if (!has(line.back()->parent) || line.size() > bones_.size()) {
        file_.refuse(fmt::format("the parents of {} lead to no root", printable(name)));
      }
      line.push_back(&bones_.at(line.back()->parent));
    }
    return line;
  }

  // The head of the one nearest the root, among the bones that make up one of ours.
  Vec3 joint(int ours) const {
    const FileBone* first = nullptr;
    size_t least_depth = SIZE_MAX;
    for (const auto& [name, bone] : bones_) {
      if (bone.ours != ours || lineage(name).size() >= least_depth) continue;
      first = &bone;
      least_depth = lineage(name).size();
    }
    if (first != nullptr) return first->head;
    const Bone& bone = skeleton[ours];
    const std::string_view name =
        std::ranges::find(part_names, bone.part, [](auto& entry) { return entry.second; })->first;
    const std::array<std::string_view, 3> sides = {".R", "", ".L"};
    file_.refuse(fmt::format("it has no bone with a name like {}{}{}", name, sides[bone.side + 1],
                             bone.part == Part::chest ? " above the waist" : ""));
  }

  JsonFile file_;
  std::map<std::string, FileBone> bones_;
};

}  // namespace

Rig read_rig(const std::string& skeleton_path, const std::string& weights_path, std::span<const Vec3> vertices) {
  const Skeleton bones(skeleton_path, vertices);
  const JsonFile file(weights_path);
  Rig rig{bones.joints, std::vector<BoneWeights>(vertices.size())};
  for (const auto& item : file.object("weights").items()) {
    const std::string& name = item.key();
    if (!bones.has(name)) file.refuse(fmt::format("{} is no bone of {}", printable(name), skeleton_path));
    const int ours = bones.ours(name);
    for (const Json& entry : item.value()) {
      if (!entry.is_array() || entry.size() != 2 || !is_moderate(entry[1]) || entry[1].get<float>() < 0) {
        file.refuse(fmt::format("the weights of {} are not all [vertex, weight of 0 or more]", printable(name)));
      }
      rig.weights[file.vertex(entry[0], vertices.size(), name)][ours] += entry[1].get<float>();
    }
  }
  return rig;
}

}  // namespace tacit::synthetic
