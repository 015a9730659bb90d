#include "data/pairs/synthetic/obj.h"

#include <fmt/core.h>

#include <charconv>

#include "engine/error.h"
#include "io/text.h"
#include "io/text_file.h"

namespace tacit::synthetic {
namespace {

// Takes it off the front of the text. Empty at the end.
std::string_view take_word(std::string_view& text) {
  text = sources::trim(text);
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  text.remove_prefix(word.size());
  return word;
}

bool parse(std::string_view word, auto& number) {
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size();
}

bool add_vertex(std::string_view words, std::vector<Vec3>& vertices) {
  Vec3& vertex = vertices.emplace_back();
  return std::ranges::all_of(std::array{&vertex.x, &vertex.y, &vertex.z},
                             [&](float* value) { return parse(take_word(words), *value) && std::abs(*value) < 1e9F; });
}

// As a fan of triangles. A corner is "vertex/texture/normal", counted from 1, or back from -1.
bool add_face(std::string_view words, int64_t vertex_count, std::vector<Triangle>& triangles) {
  std::vector<int32_t> corners;
  for (std::string_view word; !(word = take_word(words)).empty();) {
    int32_t number = 0;
    if (!parse(word.substr(0, word.find('/')), number)) return false;
    const int64_t index = number < 0 ? vertex_count + number : number - 1;
    if (index < 0 || index >= vertex_count) return false;
    corners.push_back(static_cast<int32_t>(index));
  }
  for (size_t i = 2; i < corners.size(); ++i) triangles.push_back({corners[0], corners[i - 1], corners[i]});
  return corners.size() >= 3;
}

}  // namespace

Mesh read_obj(const std::string& path) {
  const sources::TextFile file(path, "an .obj mesh");
  Mesh mesh;
  std::vector<Triangle> others;
  bool in_body = false;
  for (sources::Line line; file.next(line);) {
    const auto refuse = [&](std::string_view why) {
      throw InputError(fmt::format("{}, line {}: {}. Export the mesh again.", path, line.number, why));
    };
    std::string_view words = sources::clean(line.text.substr(0, line.text.find('#')));
    const std::string keyword = sources::lowercase(take_word(words));
    if (keyword == "g" || keyword == "o") in_body = sources::lowercase(take_word(words)) == "body";
    if (keyword == "v" && !add_vertex(words, mesh.vertices)) refuse("a vertex needs three numbers");
    if (keyword == "f" && !add_face(words, std::ssize(mesh.vertices), in_body ? mesh.triangles : others)) {
      refuse("a face needs three or more of the vertices before it");
    }
  }
  if (mesh.triangles.empty()) mesh.triangles = std::move(others);
  if (mesh.triangles.empty()) throw InputError(fmt::format("{} has no faces. Name an .obj mesh.", path));
  return mesh;
}

}  // namespace tacit::synthetic
