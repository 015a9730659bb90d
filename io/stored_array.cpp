#include "io/stored_array.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/error.h"

namespace tacit {
namespace {

using ElementKind = ElementType::Kind;

// The engine's own type, or none.
DType native_type(const ElementType& type) {
  switch (type.kind) {
    case ElementKind::unsigned_integer: return type.bytes == 1 ? DType::u8 : DType::none;
    case ElementKind::signed_integer: return type.bytes == 4 ? DType::i32 : DType::none;
    case ElementKind::floating: return type.bytes == 2 ? DType::f16 : type.bytes == 4 ? DType::f32 : DType::f64;
    case ElementKind::bfloat: return DType::bf16;
  }
  return DType::none;
}

// Writes one element in its native type, or else as fp64.
void copy_element(const char* from, const ElementType& type, bool native, std::byte* to) {
  uint64_t bits = 0;
  std::memcpy(&bits, from, type.bytes);
  const int spare_bits = 64 - 8 * type.bytes;
  if (type.big_endian) bits = __builtin_bswap64(bits) >> spare_bits;
  if (native) {
    std::memcpy(to, &bits, type.bytes);
    return;
  }
  const double value = type.kind == ElementKind::signed_integer
                           ? static_cast<double>(static_cast<int64_t>(bits << spare_bits) >> spare_bits)
                           : static_cast<double>(bits);
  std::memcpy(to, &value, sizeof value);
}

Shape dense_strides(const Shape& shape, bool column_major) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = column_major ? i : shape.size() - 1 - i;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

// Whether every element of a view that is not empty lies among the first `stored`.
bool stays_within(const Shape& shape, const Shape& strides, int64_t offset, int64_t stored) {
  if (strides.size() != shape.size() || offset < 0) return false;
  int64_t last = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t reach = 0;
    if (strides[axis] < 0 || __builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      return false;
    }
  }
  return last < stored;
}

}  // namespace

void refuse_damaged(std::string_view file, std::string_view reason) {
  throw InputError(fmt::format("{} is damaged: {}. Copy or download it again.", file, reason));
}

std::optional<int64_t> checked_count(const Shape& shape) {
  int64_t count = 1;  // Zeros are left out, so that no partial product can overflow either.
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count)) return std::nullopt;
  }
  return element_count(shape);
}

std::string printable(std::string_view text) {
  std::string shown(text.substr(0, 120));
  std::ranges::replace_if(
      shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  return shown;
}

std::optional<ElementType> ElementType::from_numpy(std::string_view code) {
  const bool big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.size() != 2 || std::string_view("1248").find(code[1]) == std::string_view::npos) return std::nullopt;
  const int bytes = code[1] - '0';
  if (code[0] == 'u' || code == "b1") return ElementType{ElementKind::unsigned_integer, bytes, big_endian};
  if (code[0] == 'i') return ElementType{ElementKind::signed_integer, bytes, big_endian};
  if (code[0] == 'f' && bytes > 1) return ElementType{ElementKind::floating, bytes, big_endian};
  return std::nullopt;
}

Array StoredArray::unpack(std::string_view storage, std::string_view file) const {
  const int64_t stored = std::ssize(storage) / type.bytes, count = checked_count(shape).value_or(-1);
  const auto refuse = [&] {
    refuse_damaged(file,
                   fmt::format("an array of shape {} does not fit its {} bytes", to_string(shape), storage.size()));
  };
  if (count < 0 || count > stored || (strides.empty() && !shape.empty() && count != stored)) refuse();
  const Shape row_major = dense_strides(shape, false);
  const Shape steps = strides.empty() ? dense_strides(shape, column_major) : strides;
  if (count > 0 && !stays_within(shape, steps, offset, stored)) refuse();

  const bool native = native_type(type) != DType::none;
  Array array(native ? native_type(type) : DType::f64, shape);
  if (count == 0) return array;
  if (native && !type.big_endian && steps == row_major) {
    std::memcpy(array.bytes.data(), &storage[offset * type.bytes], array.bytes.size());
    return array;
  }
  Shape position(shape.size());
  for (int64_t i = 0, at = offset; i < count; ++i) {
    copy_element(&storage[at * type.bytes], type, native, &array.bytes[i * size_of(array.dtype)]);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++position[axis] < shape[axis]) {
        at += steps[axis];
        break;
      }
      at -= (shape[axis] - 1) * steps[axis];
      position[axis] = 0;
    }
  }
  return array;
}

}  // namespace tacit
