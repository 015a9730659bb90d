#include "io/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <fstream>

#include "engine/error.h"
#include "io/stored_array.h"

namespace tacit {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

// Version 1.0. Every array gets one of the same length, so that it can be written last.
std::string header_of(const Shape& shape, std::string_view type = "<f4") {
  constexpr char length = 118;  // With the 10 bytes before it, a multiple of 64.
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{})}}", type,
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  text.resize(length - 1, ' ');
  return std::string(magic) + std::string{1, 0, length, 0} + text + '\n';
}

// The text between `open` and `close` that follows a key of the header's dict.
std::string_view field(std::string_view header, std::string_view key, std::string_view open, std::string_view close,
                       std::string_view file) {
  const auto skip_to = [&](size_t position) {
    if (position == std::string_view::npos) refuse_damaged(file, fmt::format("its header gives no {}", key));
    header.remove_prefix(position);
  };
  skip_to(header.find(key));
  skip_to(header.find(':'));
  skip_to(header.find_first_not_of(' ', 1));
  skip_to(open.empty() ? 0 : header.find_first_of(open) == 0 ? 1 : std::string_view::npos);
  return header.substr(0, header.find_first_of(close));
}

// "3, 4" or "3,". Python 2 wrote "3L, 4L".
Shape parse_shape(std::string_view text, std::string_view file) {
  Shape shape;
  for (size_t at = 0; (at = text.find_first_not_of(" ,L", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), shape.emplace_back());
    if (error != std::errc() || shape.size() > StoredArray::max_axes) refuse_damaged(file, "its shape is malformed");
    at = end - text.data();
  }
  return shape;
}

}  // namespace

NpyWriter::NpyWriter(OutputFile& file) : file_(file) { file_.write(header_of({0, 0})); }

void NpyWriter::write(std::span<const float> values) { file_.write(std::as_bytes(values)); }

void NpyWriter::finish(const Shape& shape) {
  file_.rewind();
  file_.write(header_of(shape));
}

bool NpyWriter::wrote(const std::filesystem::path& path) try {
  std::string header = header_of({0, 0});
  std::ifstream(path, std::ios::binary).read(header.data(), std::ssize(header));
  const Shape shape = parse_shape(field(header, "shape", "(", ")", ""), "");
  return (shape.size() == 2 || shape.size() == 4) && shape[1] > 0 && header == header_of(shape);
} catch (const InputError&) {
  return false;
}

std::string to_npy(const Array& array) {
  if (array.dtype != DType::f32 && array.dtype != DType::u8) throw std::invalid_argument("to_npy takes fp32 or u8");
  return header_of(array.shape, array.dtype == DType::u8 ? "|u1" : "<f4")
      .append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
}

StoredArray take_npy_header(std::string_view& bytes, std::string_view file) {
  if (!bytes.starts_with(magic) || bytes.size() < magic.size() + 6) refuse_damaged(file, "it has no .npy header");
  const size_t length_bytes = bytes[magic.size()] == 1 ? 2 : 4;
  size_t length = 0;
  std::memcpy(&length, &bytes[magic.size() + 2], length_bytes);
  bytes.remove_prefix(magic.size() + 2 + length_bytes);
  if (length > bytes.size()) refuse_damaged(file, "it is cut short");
  const std::string_view header = bytes.substr(0, length);

  const std::string_view code = field(header, "descr", "'\"[", "'\"", file);
  const std::optional<ElementType> type = ElementType::from_numpy(code);
  if (!type) {
    throw InputError(
        fmt::format("{} holds values of type \"{}\", and only numbers are read. Leave it out.", file, printable(code)));
  }
  bytes.remove_prefix(length);
  return {.type = *type,
          .shape = parse_shape(field(header, "shape", "(", ")", file), file),
          .column_major = field(header, "fortran_order", "", ",}", file).starts_with("True")};
}

Array parse_npy(std::string_view bytes, std::string_view file) {
  const StoredArray layout = take_npy_header(bytes, file);
  return layout.unpack(bytes, file);
}

}  // namespace tacit
