// The wire format of protocol buffers. A message is its fields, back to back.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tacit::protobuf {

enum WireType : uint8_t { varint_type = 0, fixed64_type = 1, bytes_type = 2, fixed32_type = 5 };

template <class T>
std::string raw(const T& value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string field(int number, int64_t value) { return varint(number << 3 | varint_type) + varint(value); }
inline std::string field(int number, double value) { return varint(number << 3 | fixed64_type) + raw(value); }
inline std::string field(int number, float value) { return varint(number << 3 | fixed32_type) + raw(value); }
// Text, or a message within this one.
inline std::string field(int number, std::string_view bytes) {
  return (varint(number << 3 | bytes_type) + varint(bytes.size())).append(bytes);
}

inline uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; !bytes.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

// The contents of each of a message's fields with this number. In a message that is cut short, so is the last.
inline std::vector<std::string_view> fields_in(std::string_view message, uint64_t number) {
  std::vector<std::string_view> found;
  while (!message.empty()) {
    const uint64_t key = take_varint(message);
    size_t size = (key & 7) == fixed64_type ? 8 : 4;
    if ((key & 7) == bytes_type) size = take_varint(message);
    if (std::string_view rest = message; (key & 7) == varint_type) {
      take_varint(rest);
      size = message.size() - rest.size();
    }
    if (key >> 3 == number) found.push_back(message.substr(0, size));
    message.remove_prefix(std::min(size, message.size()));
  }
  return found;
}

}  // namespace tacit::protobuf
