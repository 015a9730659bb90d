// From a stored image of any format to upright pixels of one format, with transparency on white.
#pragma once

#include <memory>
#include <string_view>

#include "data/dataset.h"

namespace tacit {

namespace formats {
class Codec;
struct Samples;
}  // namespace formats

// Keeps its memory from one image to the next, so each thread has its own. Throws BadImage.
class Decoder {
 public:
  explicit Decoder(PixelFormat format = {});
  ~Decoder();

  // Reads only the header, and returns the upright size. The bytes must last until `decode`.
  ImageSize open(const StoredImage& image);
  // After `open`.
  StoredBands bands() const { return bands_; }

  // At most once after each `open`. Shrinks the image by `reduction`, a power of two, and gives that region
  // of the result. A pixel's value, and whether the file is refused, never depend on the region.
  // A pixel is 8-bit RGB, or else an aligned uint16_t for each of the format's bands. They last until the next `open`.
  Pixels decode(int reduction, const Box& region);
  Pixels decode(int reduction = 1) { return decode(reduction, {0, 0, upright_size_.reduced(reduction)}); }
  // In place of `decode`, and as cheaply as it can: throws only if the file is damaged, whatever the format asks.
  void verify();
  // In place of `decode`: the format's bands as the file holds them, neither scaled nor turned.
  formats::Samples samples();

 private:
  // These read a box of the stored image, after a reduction that the codec can make.
  Pixels read_pixels(int reduction, const Box& box);
  Pixels read_rgb(int reduction, const Box& box);
  formats::Samples read_samples(std::span<const int> bands, int reduction, const Box& box);

  PixelFormat format_;
  StoredImage image_;
  StoredBands bands_;
  bool by_samples_ = false;                // Otherwise the image comes as 8-bit RGB.
  std::unique_ptr<formats::Codec> codec_;  // Null for bare pixels.
  std::string_view codec_name_;
  ImageSize stored_size_, upright_size_;
  int orientation_ = 1;
  ReusedBuffer decoded_, scaled_, reduced_, upright_;
};

// A decoder that also keeps the memory that files are read into.
class ImageReader : public Decoder {
 public:
  using Decoder::Decoder;

  ImageSize open(const Dataset& dataset, int64_t index) { return Decoder::open(dataset.read(index, file_)); }

 private:
  ReusedBuffer file_;
};

}  // namespace tacit
