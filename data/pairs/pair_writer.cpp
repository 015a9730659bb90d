#include <fcntl.h>
#include <fmt/core.h>

#include "data/codecs/png_encoder.h"
#include "data/pairs/pair_arrays.h"
#include "data/pairs/pair_files.h"
#include "data/parallel.h"
#include "io/npy.h"
#include "io/outputs.h"
#include "io/zip.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr int64_t pairs_per_folder = 1000;

void write_npz(const fs::path& path, const NamedArrays& arrays) {
  std::map<std::string, std::string> entries;
  for (const auto& [key, array] : arrays) entries[key + ".npy"] = to_npy(array);
  write_zip(path, entries);
}

// Returns its line of the list.
std::string write_pair(const fs::path& folder, int64_t index, const Pair& pair) {
  std::string line;
  const auto next_file = [&](std::string_view ending) {
    const std::string name = fmt::format("{:03}/{:06}_{}", index / pairs_per_folder, index, ending);
    line += (line.empty() ? "" : " ") + name;
    return folder / name;
  };
  const auto map_of = [&](const auto& values) {
    return Array::of({pair.size.height, pair.size.width, std::ssize(values) / pair.size.pixels()}, values);
  };
  const std::map<std::string, const PairSide*> sides = {{"source", &pair.source}, {"target", &pair.target}};

  for (const auto& [name, side] : sides) {
    OutputFile(next_file(name + ".png"), O_WRONLY | O_CREAT | O_TRUNC).write(encode_png({side->rgb.data(), pair.size}));
  }
  NamedArrays geodesics;
  for (const auto& [name, side] : sides) {
    NamedArrays masks = {{"mask", map_of(side->mask)}};
    if (!side->rest.empty()) masks["rest"] = map_of(side->rest);
    write_npz(next_file(name + "_mask.npz"), masks);
    if (side->geodesics.matrix.empty()) continue;
    for (const GeodesicArray& array : geodesic_arrays) {
      geodesics[name + "_" + array.key] = Array::of(array.shape(pair.size), side->geodesics.*array.values);
    }
  }
  write_npz(next_file("flow.npz"), {{"flows", map_of(pair.flow)}, {"flow_mask", map_of(pair.visible)}});
  if (!geodesics.empty()) write_npz(next_file("geodesics.npz"), geodesics);
  return line + "\n";
}

}  // namespace

void write_pairs(const fs::path& folder, const PairSet& pairs, int threads, const OnProgress& on_progress) {
  fs::create_directories(folder);
  Outputs list("--out", {{folder / pair_list_name, [](const fs::path&) { return false; }}});
  for (int64_t i = 0; i * pairs_per_folder < pairs.size(); ++i)
    fs::create_directories(folder / fmt::format("{:03}", i));
  std::vector<std::string> lines(pairs.size());
  visit_in_parallel<std::nullptr_t>(
      pairs.size(), threads,
      [&](std::nullptr_t&, int64_t index) {
        lines[index] = write_pair(folder, index, pairs.pair(index));
        return true;
      },
      on_progress);
  for (const std::string& line : lines) list[0].write(line);
  list.commit();
}

}  // namespace tacit
