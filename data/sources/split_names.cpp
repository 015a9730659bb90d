// The names that data sets give their splits.
#include "data/sources/listing.h"
#include "io/text.h"

namespace tacit::sources {

Split split_named(std::string_view name) {
  if (is_one_of(name, {"train", "training"})) return Split::train;
  if (is_one_of(name, {"val", "valid", "validation", "dev"})) return Split::val;
  if (is_one_of(name, {"test", "testing"})) return Split::test;
  if (is_one_of(name, {"query"})) return Split::query;
  return is_one_of(name, {"gallery"}) ? Split::gallery : Split::unknown;
}

}  // namespace tacit::sources
