// A TIFF in memory, open in libtiff at one of its directories.
#pragma once

#include <tiffio.h>

#include <array>

#include "data/codecs/formats.h"

namespace tacit::formats {

// What a directory says of its pixels.
struct TiffPage {
  uint32_t height = 0, width = 0;
  uint16_t samples = 1, bits = 8, sample_format = SAMPLEFORMAT_UINT, photometric = PHOTOMETRIC_MINISBLACK;
  bool operator==(const TiffPage&) const = default;

  bool grey() const { return photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_MINISWHITE; }
  // Of a row of `count` samples, which is padded to whole bytes.
  uint64_t bytes_of(uint64_t count) const { return (count * bits + 7) / 8; }
};

// Where a page is. ImageJ may give a stack one directory, with each page's pixels `shift` bytes after the first's.
struct TiffPlace {
  uint64_t directory = 0, shift = 0;
};

// Throws BadImage.
class TiffFile {
 public:
  TiffFile() = default;
  TiffFile(const TiffFile&) = delete;  // libtiff holds its address.
  TiffFile& operator=(const TiffFile&) = delete;

  // At the first directory. Only if it is not `mapped` are reads past the end noticed, and places shifted.
  void open(Bytes file, bool mapped = false);
  TIFF* get() const { return tiff_.get(); }
  Bytes bytes() const { return file_; }

  uint64_t directory() const { return TIFFCurrentDirOffset(get()); }
  void go_to(TiffPlace place);
  bool is_last() const { return TIFFLastDirectory(get()) != 0; }
  // False, and at no directory, if the next is damaged. Throws if it is cut off.
  bool go_to_next();

  template <class T>
  T field(uint32_t tag, T value = 0) const {
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }
  // Empty if the tag is missing.
  std::string_view text(uint32_t tag) const;
  TiffPage page() const;
  bool compressed() const { return field<uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE; }

  // Refuses a compression that libtiff lacks, and tiles that would take far more memory than the image.
  void check_storage() const;
  // Refuses a strip or tile that ends past the end of the file.
  void check_piece(uint32_t piece) const;
  [[noreturn]] void fail() const;

 private:
  static TiffFile& of(thandle_t self) { return *static_cast<TiffFile*>(self); }
  static tmsize_t read(thandle_t handle, void* out, tmsize_t wanted);
  static toff_t seek(thandle_t handle, toff_t offset, int whence);
  static int map(thandle_t handle, void** start, toff_t* size);
  static int on_error(TIFF* tiff, void* handle, const char* module, const char* format, va_list arguments);

  Bytes file_;
  toff_t position_ = 0, shift_ = 0;
  bool ran_out_ = false;
  std::array<char, 256> message_{};
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace tacit::formats
