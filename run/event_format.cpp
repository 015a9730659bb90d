#include "run/event_format.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>

#include "data/codecs/png_encoder.h"
#include "io/protobuf.h"

namespace tacit::events {
namespace {

using namespace protobuf;

// Field numbers, from TensorBoard's event.proto, summary.proto and histogram.proto.
struct EventField {
  static constexpr int wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7;
};
struct SessionLogField {
  static constexpr int status = 1;
};
struct SummaryField {
  static constexpr int value = 1;
};
struct ValueField {
  static constexpr int tag = 1, simple_value = 2, image = 4, histogram = 5;
};
struct ImageField {
  static constexpr int height = 1, width = 2, channels = 3, encoded = 4;
};
struct HistogramField {
  static constexpr int min = 1, max = 2, count = 3, sum = 4, sum_squares = 5, bucket_limits = 6, buckets = 7;
};

// CRC-32C, rotated and offset as TFRecords want it.
std::string checksum(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<uint32_t, 256> remainders{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82f63b78 : 0);
      remainders[byte] = crc;
    }
    return remainders;
  }();
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = table[static_cast<uint8_t>(crc ^ static_cast<uint8_t>(byte))] ^ (crc >> 8);
  return raw(std::rotr(~crc, 15) + 0xa282ead8U);
}

std::string record(const std::string& fields) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event = field(EventField::wall_time, now.count()) + fields, size = raw<uint64_t>(event.size());
  return size + checksum(size) + event + checksum(event);
}

std::optional<std::string> read_checked(std::istream& file, size_t size) {
  std::string bytes(size, '\0'), sum(4, '\0');
  file.read(bytes.data(), std::ssize(bytes)).read(sum.data(), std::ssize(sum));
  if (!file || sum != checksum(bytes)) return std::nullopt;
  return bytes;
}

std::string tagged(const std::string& tag, const std::string& contents) {
  return field(SummaryField::value, field(ValueField::tag, tag) + contents);
}

}  // namespace

std::string scalar_value(const std::string& tag, double value) {
  return tagged(tag, field(ValueField::simple_value, static_cast<float>(value)));
}

std::string image_value(const std::string& tag, const Pixels& pixels) {
  return tagged(tag, field(ValueField::image, field(ImageField::height, int64_t{pixels.size.height}) +
                                                  field(ImageField::width, int64_t{pixels.size.width}) +
                                                  field(ImageField::channels, int64_t{3}) +
                                                  field(ImageField::encoded, encode_png(pixels))));
}

std::string histogram_value(const std::string& tag, std::span<const float> numbers) {
  double min = HUGE_VAL, max = -HUGE_VAL, count = 0, sum = 0, sum_squares = 0;
  for (const double number : numbers) {
    if (!std::isfinite(number)) continue;
    min = std::min(min, number);
    max = std::max(max, number);
    count += 1;
    sum += number;
    sum_squares += number * number;
  }
  if (count == 0) return {};

  constexpr int bucket_count = 30;  // As many as TensorBoard draws.
  const double per_unit = max > min ? bucket_count / (max - min) : 0;
  std::array<double, bucket_count> limits{}, buckets{};
  for (int i = 0; i < bucket_count; ++i) limits[i] = std::lerp(min, max, (i + 1.) / bucket_count);
  for (const double number : numbers) {
    if (std::isfinite(number)) buckets[std::min(bucket_count - 1, static_cast<int>((number - min) * per_unit))] += 1;
  }
  using Field = HistogramField;
  return tagged(tag, field(ValueField::histogram,
                           field(Field::min, min) + field(Field::max, max) + field(Field::count, count) +
                               field(Field::sum, sum) + field(Field::sum_squares, sum_squares) +
                               field(Field::bucket_limits, raw(limits)) + field(Field::buckets, raw(buckets))));
}

std::string opening_records(int64_t first_step) {
  constexpr int64_t start = 1;
  return record(field(EventField::file_version, "brain.Event:2")) +
         record(field(EventField::step, first_step) +
                field(EventField::session_log, field(SessionLogField::status, start)));
}

std::string summary_record(int64_t step, const std::string& values) {
  return record(field(EventField::step, step) + field(EventField::summary, values));
}

std::optional<Event> read_record(std::istream& file) {
  constexpr uint64_t largest_event = 1 << 30;
  uint64_t size = 0;
  const std::optional<std::string> header = read_checked(file, sizeof size);
  if (!header) return std::nullopt;
  std::memcpy(&size, header->data(), sizeof size);
  const std::optional<std::string> bytes = size <= largest_event ? read_checked(file, size) : std::nullopt;
  if (!bytes) return std::nullopt;

  Event event;
  for (std::string_view step : fields_in(*bytes, EventField::step))
    event.step = static_cast<int64_t>(take_varint(step));
  for (const std::string_view summary : fields_in(*bytes, EventField::summary)) {
    for (const std::string_view value : fields_in(summary, SummaryField::value)) {
      for (const std::string_view tag : fields_in(value, ValueField::tag)) event.tags.emplace_back(tag);
    }
  }
  return event;
}

}  // namespace tacit::events
