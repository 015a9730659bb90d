#include "models/trunk.h"

#include <charconv>

namespace tacit {

int number_in_name(std::string_view digits, int largest) {
  int value = 0;
  const char *begin = digits.data(), *end = begin + digits.size();
  return std::from_chars(begin, end, value).ptr == end && value >= 1 && value <= largest ? value : 0;
}

}  // namespace tacit
