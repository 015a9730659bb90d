#include "data/pairs/synthetic/rigged_body.h"

#include <fmt/core.h>

#include <map>
#include <numeric>

#include "data/pairs/synthetic/obj.h"
#include "data/pairs/synthetic/rig.h"
#include "engine/error.h"
#include "engine/random.h"
#include "io/input_file.h"
#include "io/text.h"

namespace tacit::synthetic {
namespace {

namespace fs = std::filesystem;

// Exporters split vertices along the seams of a texture. This joins those at one place again.
void weld(Mesh& mesh) {
  std::map<std::array<float, 3>, int32_t> first_at;
  for (Triangle& triangle : mesh.triangles) {
    for (int32_t& corner : triangle) {
      const auto [x, y, z] = mesh.vertices[corner];
      corner = first_at.try_emplace({x, y, z}, corner).first->second;
    }
  }
}

// No path leads from the skin to eyes or teeth that are pieces of their own.
void keep_largest_piece(Mesh& mesh, const fs::path& path) {
  std::vector<int32_t> piece(mesh.vertices.size());
  std::iota(piece.begin(), piece.end(), 0);
  const auto root = [&](int32_t v) {
    while (piece[v] != v) v = piece[v] = piece[piece[v]];
    return v;
  };
  for (const Triangle& triangle : mesh.triangles) {
    for (const int32_t corner : triangle) piece[root(corner)] = root(triangle[0]);
  }
  std::vector<double> areas(piece.size());
  for (const auto& [a, b, c] : mesh.triangles) {
    areas[root(a)] += length(cross(mesh.vertices[b] - mesh.vertices[a], mesh.vertices[c] - mesh.vertices[a]));
  }
  const auto largest = std::ranges::max_element(areas);
  if (!(*largest > 0.8 * std::accumulate(areas.begin(), areas.end(), 0.))) {
    throw InputError(
        fmt::format("{}: no connected piece has four fifths of the surface. Join the pieces, or put the "
                    "skin alone in a group called body.",
                    path.string()));
  }
  std::erase_if(mesh.triangles, [&](const Triangle& triangle) { return root(triangle[0]) != largest - areas.begin(); });
}

// With only the vertices that triangles use.
Body skinned(const Mesh& mesh, const Rig& rig, const fs::path& weights) {
  Body body{.mesh = {.triangles = mesh.triangles}};
  std::vector<int32_t> renumbered(mesh.vertices.size(), -1);
  for (Triangle& triangle : body.mesh.triangles) {
    for (int32_t& corner : triangle) {
      if (renumbered[corner] < 0) {
        if (std::ranges::max(rig.weights[corner]) < 1e-6F) {
          throw InputError(fmt::format("{}: vertex {} has no weight. Give it a bone.", weights.string(), corner));
        }
        renumbered[corner] = static_cast<int32_t>(body.skins.size());
        body.mesh.vertices.push_back(mesh.vertices[corner]);
        body.skins.emplace_back(rig.weights[corner]);
      }
      corner = renumbered[corner];
    }
  }
  return body;
}

// A bone runs to its child's joint. One at the end of a limb runs through the middle of its skin.
void lay_bones(Body& body, const Rig& rig, const fs::path& weights) {
  std::array<Bounds, bone_count> skins;
  for (size_t v = 0; v < body.skins.size(); ++v) skins[body.skins[v].bones[0]].add(body.mesh.vertices[v]);
  for (int bone = 0; bone < bone_count; ++bone) {
    const bool has_child = bone + 1 < bone_count && skeleton[bone + 1].parent == bone;
    if (!has_child && skins[bone].extent().x < 0) {
      throw InputError(
          fmt::format("{}: the head, a hand or a foot moves no skin. Give each its weights.", weights.string()));
    }
    const Vec3& joint = rig.joints[bone];
    body.bones[bone] = {joint, has_child ? rig.joints[bone + 1] : between(joint, skins[bone].centre(), 2)};
  }
}

// The skeleton says which way is up and which is left, whatever the file's axes and units.
void stand_up(Body& body, const fs::path& skeleton_path) {
  const auto joint = [&](Part part, int side) { return body.bones[bone_index(part, side)].head; };
  const Vec3 up = normalized(joint(Part::head, 0) - between(joint(Part::foot, 1), joint(Part::foot, -1), 0.5F));
  const Vec3 forward = normalized(cross(joint(Part::thigh, 1) - joint(Part::thigh, -1), up));
  const Matrix turn = matrix_of([&](const Vec3& v) {
    return Vec3{dot(v, cross(up, forward)), dot(v, up), dot(v, forward)};
  });
  Bounds bounds;
  for (const Vec3& vertex : body.mesh.vertices) bounds.add(turn * vertex);
  const Vec3 hips = turn * joint(Part::pelvis, 0), origin = {hips.x, bounds.low.y, hips.z};
  const auto move = [&](Vec3& point) { point = (turn * point - origin) * (Body::height / bounds.extent().y); };

  // Comparisons with NaN fail, so this also catches a frame that has collapsed.
  bool sound = length(forward) > 0.5F;
  const auto is_near = [](const Vec3& point) { return length(point) < 2 * Body::height; };
  for (Vec3& vertex : body.mesh.vertices) {
    move(vertex);
    sound = sound && is_near(vertex);
  }
  for (Segment& bone : body.bones) {
    move(bone.head);
    move(bone.tail);
    sound = sound && is_near(bone.head) && length(bone.tail - bone.head) > 1e-3F;
  }
  if (sound) return;
  throw InputError(
      fmt::format("{} does not fit the mesh as a standing figure. Give both the same axes and units, and "
                  "each joint a place of its own.",
                  skeleton_path.string()));
}

void face_outwards(Mesh& mesh) {
  double volume = 0;
  const Vec3 centre = {0, Body::height / 2, 0};
  for (const auto& [a, b, c] : mesh.triangles) {
    volume += dot(mesh.vertices[a] - centre, cross(mesh.vertices[b] - centre, mesh.vertices[c] - centre));
  }
  if (volume >= 0) return;
  for (Triangle& triangle : mesh.triangles) std::swap(triangle[1], triangle[2]);
}

}  // namespace

RigFiles find_rig_files(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(path, error))
    throw InputError(fmt::format("--mesh {} does not exist. Check the path.", path.string()));
  const bool is_folder = fs::is_directory(path, error);
  if (!is_folder && !sources::is_one_of(path.extension().string(), {".obj", ".mhskel", ".mhw"})) {
    throw InputError(
        fmt::format("--mesh {} is no .obj file. Name one with a .mhskel and a .mhw file beside it.", path.string()));
  }
  const fs::path folder = is_folder ? path : (path.has_parent_path() ? path.parent_path() : ".");
  // The one with the same name as `path`, or else the only one.
  const auto find = [&](std::string_view extension) {
    std::vector<fs::path> found;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      const fs::path& file = entry.path();
      if (sources::is_stray(file.filename().string()) || !sources::is_one_of(file.extension().string(), {extension}))
        continue;
      if (!is_folder && file.stem() == path.stem()) return file;
      found.push_back(file);
    }
    if (found.size() == 1) return found[0];
    throw InputError(
        fmt::format("--mesh {}: the folder has {} {} files. Keep one .obj, one .mhskel and one .mhw there, or "
                    "name an .obj whose other two share its name.",
                    path.string(), found.size(), extension));
  };
  return {find(".obj"), find(".mhskel"), find(".mhw")};
}

Body rigged_body(const RigFiles& files) {
  Mesh mesh = read_obj(files.mesh);
  const Rig rig = read_rig(files.skeleton, files.weights, mesh.vertices);
  weld(mesh);
  keep_largest_piece(mesh, files.mesh);
  Body body = skinned(mesh, rig, files.weights);
  lay_bones(body, rig, files.weights);
  stand_up(body, files.skeleton);
  face_outwards(body.mesh);
  for (const fs::path& file : {files.mesh, files.skeleton, files.weights}) {
    body.fingerprint = mix_bits(body.fingerprint + hash_text(read_unpacked(file)));
  }
  return body;
}

}  // namespace tacit::synthetic
