// NumPy's .npy format: a header that is a Python literal, and one array's bytes.
#pragma once

#include "engine/array.h"
#include "io/output_file.h"
#include "io/stored_array.h"

namespace tacit {

// Writes a row-major fp32 array a piece at a time, to an empty file.
class NpyWriter {
 public:
  explicit NpyWriter(OutputFile& file);

  void write(std::span<const float> values);
  // Of all that was written. It has two axes or four.
  void finish(const Shape& shape);

  // NumPy's own headers have a comma before their last brace, and these have none.
  static bool wrote(const std::filesystem::path& path);

 private:
  OutputFile& file_;
};

// The bytes of a file. The array is fp32 or u8.
std::string to_npy(const Array& array);

// From the bytes of a file, in any numeric type and either order. Throws InputError, naming `file`.
Array parse_npy(std::string_view bytes, std::string_view file);
// For a file that is read in pieces: moves `bytes`, its start, on to the first element. Throws likewise.
StoredArray take_npy_header(std::string_view& bytes, std::string_view file);

}  // namespace tacit
