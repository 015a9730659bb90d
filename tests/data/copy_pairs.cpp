// copy_pairs FROM TO [halve | no-geodesics | size H W | scale X]...: reads a set of pairs and writes it again, with its
// first flow as first.flo. Prints whether it was recognised, and its fingerprint. Exits with 2 for bad input.
#include <fmt/core.h>

#include <fstream>

#include "data/pairs/pair_files.h"
#include "engine/error.h"

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  tacit::PairFileOptions options;
  for (size_t i = 3; i < words.size(); ++i) {
    if (words[i] == "halve") options.halve = true;
    if (words[i] == "no-geodesics") options.geodesics = false;
    if (words[i] == "size") options.size = {std::stoi(words.at(i + 1)), std::stoi(words.at(i + 2))};
    if (words[i] == "scale") options.flow_scale = std::stod(words.at(i + 1));
  }
  const auto pairs = tacit::open_pairs(words.at(1), options);
  tacit::write_pairs(words.at(2), *pairs, 2, {});
  std::ofstream(words[2] + "/first.flo", std::ios::binary) << tacit::to_flo(pairs->image_size(), pairs->pair(0).flow);
  fmt::print("{} {}\n", tacit::holds_pairs(words[1]), pairs->fingerprint());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return dynamic_cast<const tacit::InputError*>(&error) != nullptr ? 2 : 1;
}
