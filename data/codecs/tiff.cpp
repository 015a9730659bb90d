// TIFF through libtiff. Grey, RGB and bands are read as samples, and other colours by libtiff's RGBA interface.
#include <fmt/core.h>

#include <cfloat>
#include <charconv>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "data/codecs/exif.h"
#include "data/codecs/tiff_pages.h"
#include "data/codecs/tiff_samples.h"
#include "io/text.h"
#include "kernels/dtype.h"

namespace tacit::formats {
namespace {

// The value of GDAL's tag, as a sample of the page would hold it. NaN if there is none.
double no_data_of(const TiffFile& file, const TiffPage& page) {
  constexpr uint32_t gdal_no_data = 42113;
  const std::string_view text = sources::trim(file.text(gdal_no_data));
  double value = std::numeric_limits<double>::quiet_NaN();
  std::from_chars(text.data(), text.data() + text.size(), value);
  if (page.sample_format != SAMPLEFORMAT_IEEEFP || page.bits == 64) return value;
  if (std::abs(value) > 3.4028e38) return std::copysign(FLT_MAX, value);  // Writers cut its digits short.
  return page.bits == 16 ? f16_to_float(float_to_f16(static_cast<float>(value))) : static_cast<float>(value);
}

class TiffCodec final : public Codec {
 public:
  Header open(Bytes file) override {
    if (is_tiff_of_camera(file)) refuse_camera_raw();
    file_.open(file);
    go_to_full_image(file_);
    page_ = file_.page();
    if (is_sensor_photometric(page_.photometric)) refuse_camera_raw();
    if (file_.field<uint32_t>(TIFFTAG_IMAGEDEPTH) > 1) {
      throw BadImage("TIFF that holds a volume in one page is not supported; save its slices as pages");
    }
    const int orientation = file_.field<uint16_t>(TIFFTAG_ORIENTATION);
    Header header{page_.height, page_.width, orientation >= 1 && orientation <= 8 ? orientation : 1};
    find_alpha();
    no_data_ = no_data_of(file_, page_);
    pages_ = find_pages(file_);

    const bool stack = pages_.places.size() > 1, rgb = page_.photometric == PHOTOMETRIC_RGB;
    const bool deep_palette = page_.photometric == PHOTOMETRIC_PALETTE && page_.bits > 8;  // A microscope's tint.
    header.by_samples = stack || rgb || page_.grey() || deep_palette;
    if (!header.by_samples) return header;
    const int count = pages_.rows ? static_cast<int>(std::min<uint32_t>(page_.width, INT32_MAX))
                      : stack     ? static_cast<int>(pages_.places.size())
                                  : page_.samples - (alpha_ >= 0 ? 1 : 0);
    header.bands = {count, rgb && count >= 3, sample_type_of(page_)};
    if (pages_.rows) header.height = std::ssize(pages_.places), header.width = page_.height;
    return header;
  }

  Samples read(const Request& request, std::span<const int> bands) override {
    Samples samples = pages_.rows ? read_rows(request, bands) : read_planes(request, bands);
    const bool integers = samples.type != SampleType::f32 && samples.type != SampleType::f64;
    samples.maximum = integers ? std::ldexp(1, page_.bits - (page_.sample_format == SAMPLEFORMAT_INT ? 1 : 0)) - 1 : 1;
    samples.premultiplied = premultiplied_;
    samples.min_is_white = page_.photometric == PHOTOMETRIC_MINISWHITE;
    // With only 256 values, the one that means "no data" is also that of true pixels.
    if (samples.type != SampleType::u8) samples.no_data = no_data_;
    return samples;
  }

  // Palettes, YCbCr, CMYK and L*a*b*.
  Pixels decode(const Request& request) override {
    file_.open(file_.bytes(), true);  // libtiff 4.5 refuses some uncompressed tiles unless they are mapped.
    file_.go_to(pages_.places[0]);
    file_.check_storage();
    TIFFRGBAImage image{};
    std::array<char, 1024> message{};  // The size that libtiff asks for.
    if (TIFFRGBAImageBegin(&image, file_.get(), 1, message.data()) == 0) {
      throw BadImage(fmt::format("this kind of TIFF is not supported ({})", message.data()));
    }
    const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> end(&image, TIFFRGBAImageEnd);
    image.req_orientation = image.orientation;  // As stored: libtiff can mirror, but not turn.
    const uint32_t pieces = (TIFFIsTiled(file_.get()) != 0 ? TIFFNumberOfTiles : TIFFNumberOfStrips)(file_.get());
    for (uint32_t i = 0; i < pieces; ++i) file_.check_piece(i);
    const ImageSize size{static_cast<int>(image.height), static_cast<int>(image.width)};
    uint8_t* pixels = request.buffer.reserve(4 * size.pixels());
    if (TIFFRGBAImageGet(&image, reinterpret_cast<uint32_t*>(pixels), image.width, image.height) == 0) file_.fail();
    flatten_alpha(pixels, size.pixels(), true);
    return Pixels{pixels, size}.crop(request.region);
  }

 private:
  // A file that calls several samples alpha means by it only that they are extra.
  void find_alpha() {
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetField(file_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    const std::span extra(kinds, count);
    const auto is_alpha = [](int kind) { return kind == EXTRASAMPLE_ASSOCALPHA || kind == EXTRASAMPLE_UNASSALPHA; };
    alpha_ = -1;
    premultiplied_ = false;
    if (count >= page_.samples || std::ranges::count_if(extra, is_alpha) != 1) return;
    const auto kind = std::ranges::find_if(extra, is_alpha);
    // Unless told otherwise, tifffile calls any array of four bands RGBA. Deep ones come from sensors.
    const bool guessed = *kind == EXTRASAMPLE_UNASSALPHA && page_.samples == 4 && page_.bits > 8 &&
                         file_.text(TIFFTAG_IMAGEDESCRIPTION).starts_with("{\"shape\":");
    if (guessed) return;
    alpha_ = page_.samples - static_cast<int>(extra.end() - kind);
    premultiplied_ = *kind == EXTRASAMPLE_ASSOCALPHA;
  }

  // Each band is a sample of the one page, or else a page of its own.
  Samples read_planes(const Request& request, std::span<const int> bands) {
    Samples samples{request.region.size, sample_type_of(page_)};
    const auto source_of = [&](int band) { return alpha_ >= 0 && band >= alpha_ ? band + 1 : band; };
    std::map<int, uint8_t*> planes;  // By sample or page, so that each is read once.
    for (const int band : bands) planes[source_of(band)] = nullptr;
    if (alpha_ >= 0) planes[alpha_] = nullptr;
    const int64_t bytes = bytes_per_sample(samples.type), plane_bytes = bytes * samples.size.pixels();
    uint8_t* memory = request.buffer.reserve(planes.size() * plane_bytes);
    std::vector<TiffTarget> targets;
    for (auto& [source, plane] : planes) {
      plane = std::exchange(memory, memory + plane_bytes);
      targets.push_back({source, plane});
    }

    if (pages_.places.size() == 1) {
      read_page(0, request.region, targets);
    } else {
      for (const auto [page, plane] : targets) read_page(page, request.region, std::array{TiffTarget{0, plane}});
    }
    const auto plane_of = [&](int source) { return SamplePlane{planes[source], bytes * samples.size.width, bytes}; };
    for (const int band : bands) samples.bands.push_back(plane_of(source_of(band)));
    if (alpha_ >= 0) samples.alpha = plane_of(alpha_);
    return samples;
  }

  // Each page is a row.
  Samples read_rows(const Request& request, std::span<const int> bands) {
    const Box& region = request.region;
    const SampleType type = sample_type_of(page_);
    const int count = static_cast<int>(page_.width), pixel_bytes = count * bytes_per_sample(type);
    uint8_t* memory = request.buffer.reserve(pixel_bytes * region.size.pixels());
    const Pixels pixels{memory, region.size, pixel_bytes};
    for (int y = 0; y < std::ssize(pages_.places); ++y) {
      const bool wanted = y >= region.top && y < region.bottom();
      const TiffTarget row{0, memory + (wanted ? y - region.top : 0) * pixels.row_bytes};
      read_page(y, wanted ? Box{region.left, 0, {region.size.width, count}} : Box{}, {&row, 1});
    }
    return interleaved_samples(pixels, type, bands);
  }

  void read_page(int page, const Box& box, std::span<const TiffTarget> targets) {
    file_.go_to(pages_.places[page]);
    if (file_.page() != page_) file_.fail();
    read_tiff_samples(file_, box, targets, no_data_, piece_);
  }

  TiffFile file_;
  TiffPage page_;  // All of `pages_` are alike.
  TiffPages pages_;
  int alpha_ = -1;  // Its place among a pixel's samples.
  bool premultiplied_ = false;
  double no_data_ = 0;
  ReusedBuffer piece_;
};

}  // namespace

std::unique_ptr<Codec> make_tiff_codec() { return std::make_unique<TiffCodec>(); }

}  // namespace tacit::formats
