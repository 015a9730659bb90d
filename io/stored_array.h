// Arrays as NumPy and PyTorch store them: strided views of bytes, in more types than the engine has.
#pragma once

#include <optional>
#include <string_view>

#include "engine/array.h"

namespace tacit {

// Throws the InputError of a file that breaks its format.
[[noreturn]] void refuse_damaged(std::string_view file, std::string_view reason);

// The elements in a shape that a file claims. Nothing if a size is negative, or their product overflows.
std::optional<int64_t> checked_count(const Shape& shape);

// Text from a file, made fit for a one-line message: cut short, and with "?" for all but printable ASCII.
std::string printable(std::string_view text);

struct ElementType {
  enum class Kind : uint8_t { unsigned_integer, signed_integer, floating, bfloat };
  Kind kind = Kind::unsigned_integer;
  int bytes = 1;
  bool big_endian = false;

  // From NumPy's code, such as "u1" or "<f4". Nothing for strings, objects, records and complex numbers.
  static std::optional<ElementType> from_numpy(std::string_view code);
};

// Nothing in it is trusted before `unpack`.
struct StoredArray {
  static constexpr size_t max_axes = 8;  // Readers refuse more.

  ElementType type;
  Shape shape;
  Shape strides;              // In elements. Empty where the elements lie in order and fill their storage.
  int64_t offset = 0;         // In elements.
  bool column_major = false;  // That order, where there are no strides.

  // A dense copy. Floats, u8 and i32 keep their type, and other integers become fp64. Throws InputError, naming
  // `file`, if the view leaves its storage or has more elements than that.
  Array unpack(std::string_view storage, std::string_view file) const;
};

}  // namespace tacit
