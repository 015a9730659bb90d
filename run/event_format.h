// The bytes of TensorBoard's event files: TFRecords, each of which holds a protocol buffer. tacit uses a dozen
// fields that have not changed in a decade, which is no reason to depend on protobuf.
#pragma once

#include <cstdint>
#include <istream>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/image.h"

namespace tacit::events {

// Each gives one value of a summary. Values may be joined.
std::string scalar_value(const std::string& tag, double value);
std::string image_value(const std::string& tag, const Pixels& pixels);
// Numbers that are not finite are left out. Empty if none is left.
std::string histogram_value(const std::string& tag, std::span<const float> numbers);

// Records are stamped with the time. These start a file, and make a running TensorBoard forget what it has read
// of `first_step` and later.
std::string opening_records(int64_t first_step);
std::string summary_record(int64_t step, const std::string& values);

struct Event {
  int64_t step = 0;
  std::vector<std::string> tags;  // None in the opening records.
};

// Nothing at the end of the file, or at a record that is cut short or damaged.
std::optional<Event> read_record(std::istream& file);

}  // namespace tacit::events
