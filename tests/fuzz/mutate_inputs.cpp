// mutate_inputs PARSER ROUNDS FILE...: feeds a parser each file, and then that many damaged copies of it, the same ones
// at every run. Prints, for each file, whether it was accepted and how many of its copies were.
#include <fmt/core.h>

#include <array>

#include "engine/random.h"
#include "io/input_file.h"
#include "tests/fuzz/parsers.h"

namespace {

void damage(std::string& bytes, tacit::Random& random) {
  if (bytes.empty()) return;
  const size_t at = random.below(std::ssize(bytes)), length = 1 + random.below(8);
  constexpr std::array<std::string_view, 4> extremes{"\xff\xff\xff\xff\xff\xff\xff\xff", "\xff\xff\xff\x7f",
                                                     std::string_view("\0\0\0\0", 4), "4611686018427387904"};
  switch (random.below(6)) {
    case 0: bytes[at] = static_cast<char>(bytes[at] ^ 1 << random.below(8)); break;
    case 1: bytes[at] = static_cast<char>(random.bits()); break;
    case 2: {
      const std::string_view extreme = extremes[random.below(extremes.size())];
      bytes.replace(at, extreme.size(), extreme);
      break;
    }
    case 3: bytes.erase(at, length); break;
    case 4: bytes.insert(at, bytes.substr(random.below(std::ssize(bytes)), length)); break;
    default: bytes.resize(at);
  }
}

}  // namespace

int main(int argc, char** argv) {
  for (int file = 3; file < argc; ++file) {
    const std::string original = tacit::read_unpacked(argv[file]);
    int accepted = 0;
    for (int round = 0; round < std::stoi(argv[2]); ++round) {
      tacit::Random random(0, "damage", round);
      std::string bytes = original;
      for (int count = 0; count <= round % 3; ++count) damage(bytes, random);
      accepted += tacit::fuzz::parse(argv[1], bytes) ? 1 : 0;
    }
    fmt::print("{:d} {}\n", tacit::fuzz::parse(argv[1], original), accepted);
  }
}
