#include "data/codecs/tiff_file.h"

#include <fmt/core.h>

#include <cstdio>
#include <cstring>

namespace tacit::formats {

void TiffFile::open(Bytes file, bool mapped) {
  tiff_.reset();
  file_ = file;
  position_ = shift_ = 0;
  ran_out_ = false;
  message_[0] = '\0';
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                 TIFFOpenOptionsFree);
  const auto ignore_warning = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), ignore_warning, nullptr);
  const auto write = [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t self) { return toff_t{of(self).file_.size()}; };
  const auto unmap = [](thandle_t, void*, toff_t) {};
  tiff_.reset(
      TIFFClientOpenExt("", mapped ? "r" : "rm", this, read, write, seek, close, size, map, unmap, options.get()));
  if (!tiff_ || ran_out_) fail();  // libtiff would do without a palette that was cut off.
}

void TiffFile::go_to(TiffPlace place) {
  shift_ = 0;
  if (place.directory != directory() && (TIFFSetSubDirectory(get(), place.directory) == 0 || ran_out_)) fail();
  shift_ = place.shift;
}

bool TiffFile::go_to_next() {
  const bool found = TIFFReadDirectory(get()) != 0;
  if (ran_out_) fail();
  return found;
}

std::string_view TiffFile::text(uint32_t tag) const {
  const TIFFField* kind = TIFFFindField(get(), tag, TIFF_ASCII);
  const char* start = nullptr;
  if (kind == nullptr) return {};
  if (TIFFFieldPassCount(kind) == 0) return TIFFGetField(get(), tag, &start) != 0 && start != nullptr ? start : "";
  uint32_t count = 0;  // A tag that libtiff does not know comes with its length.
  if (TIFFGetField(get(), tag, &count, &start) == 0 || start == nullptr) return {};
  return {start, strnlen(start, count)};
}

TiffPage TiffFile::page() const {
  TiffPage page{field<uint32_t>(TIFFTAG_IMAGELENGTH), field<uint32_t>(TIFFTAG_IMAGEWIDTH),
                field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL), field<uint16_t>(TIFFTAG_BITSPERSAMPLE),
                field<uint16_t>(TIFFTAG_SAMPLEFORMAT)};
  const int compression = field<uint16_t>(TIFFTAG_COMPRESSION);
  const bool fax = compression >= COMPRESSION_CCITTRLE && compression <= COMPRESSION_CCITTFAX4;
  const int assumed = fax ? PHOTOMETRIC_MINISWHITE : page.samples == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK;
  page.photometric = field<uint16_t>(TIFFTAG_PHOTOMETRIC, assumed);
  return page;
}

void TiffFile::check_storage() const {
  if (const auto compression = field<uint16_t>(TIFFTAG_COMPRESSION); TIFFIsCODECConfigured(compression) == 0) {
    throw BadImage(fmt::format("TIFF with compression {} is not supported; save it with Deflate or LZW", compression));
  }
  if (TIFFIsTiled(get()) == 0) return;
  const TiffPage image = page();
  const double image_bytes = 1.0 * image.height * image.width * image.samples * image.bits / 8;
  if (1.0 * TIFFNumberOfTiles(get()) * static_cast<double>(TIFFTileSize64(get())) > 4 * image_bytes + (1 << 28)) {
    throw BadImage("the TIFF data is damaged (its tiles are far larger than the image)");
  }
}

void TiffFile::check_piece(uint32_t piece) const {
  const uint64_t offset = TIFFGetStrileOffset(get(), piece), bytes = TIFFGetStrileByteCount(get(), piece);
  if (std::max(offset, bytes) > file_.size() || shift_ + offset + bytes > file_.size()) throw BadImage(truncated);
}

void TiffFile::fail() const {
  if (ran_out_) throw BadImage(truncated);
  throw BadImage(
      fmt::format("the TIFF data is damaged ({})", message_[0] != '\0' ? message_.data() : "some of it is missing"));
}

tmsize_t TiffFile::read(thandle_t handle, void* out, tmsize_t wanted) {
  TiffFile& self = of(handle);
  const Bytes rest = self.file_.subspan(std::min<toff_t>(self.position_ + self.shift_, self.file_.size()));
  const tmsize_t count = std::min<tmsize_t>(wanted, std::ssize(rest));
  std::copy_n(rest.data(), count, static_cast<uint8_t*>(out));
  self.position_ += count;
  self.ran_out_ = self.ran_out_ || count < wanted;
  return count;
}

toff_t TiffFile::seek(thandle_t handle, toff_t offset, int whence) {
  TiffFile& self = of(handle);
  return self.position_ = offset + (whence == SEEK_CUR ? self.position_ : whence == SEEK_END ? self.file_.size() : 0);
}

int TiffFile::map(thandle_t handle, void** start, toff_t* size) {
  *start = const_cast<uint8_t*>(of(handle).file_.data());
  *size = of(handle).file_.size();
  return 1;
}

int TiffFile::on_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format, va_list arguments) {
  auto& message = of(handle).message_;
  if (message[0] == '\0') std::vsnprintf(message.data(), message.size(), format, arguments);
  return 1;
}

}  // namespace tacit::formats
