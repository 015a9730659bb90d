// JPEG through libjpeg-turbo, which can shrink in the DCT domain and skip the pixels outside a region.
#include <fmt/core.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <optional>

// jerror.h needs jpeglib.h first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "data/codecs/exif.h"

namespace tacit::formats {
namespace {

using namespace std::string_view_literals;

// What the segments before the first scan say that libjpeg does not.
struct Preamble {
  int orientation = 1;
  size_t scan_start = 0;
};

void refuse_rare_kind(int marker, const ByteReader& frame) {
  const auto refuse = [](const std::string& kind) {
    throw BadImage(fmt::format("{} is not supported; convert it to ordinary JPEG or PNG", kind));
  };
  if (marker == 0xf7) refuse("JPEG-LS");
  if (marker % 4 == 3) refuse("lossless JPEG");
  if (marker % 8 >= 5) refuse("hierarchical JPEG");
  if (frame(0, 1) != 8) refuse(fmt::format("{}-bit JPEG", frame(0, 1)));
  if (frame(1, 2) == 0) refuse("JPEG that gives its height in a DNL marker");
}

Preamble read_preamble(Bytes file) {
  constexpr int start_of_scan = 0xda, app1 = 0xe1;
  const ByteReader field{file, true};
  std::optional<int> orientation;
  for (size_t at = 2;;) {
    const uint32_t marker = field(at + 1, 1);
    const bool has_length = marker >= 0xc0 && marker != 0xff && (marker < 0xd0 || marker > 0xd9);
    if (field(at, 1) != 0xff || !has_length) {  // Viewers pass over stray bytes too.
      ++at;
      continue;
    }
    const size_t length = std::max(field(at + 2, 2), 2U);
    if (at + 2 + length > file.size()) throw BadImage(truncated);
    const Bytes body = file.subspan(at + 4, length - 2);
    at += 2 + length;
    if (marker == start_of_scan) return {orientation.value_or(1), at};
    if (marker == app1 && !orientation && as_text(body).starts_with("Exif\0\0"sv)) orientation = exif_orientation(body);
    const bool starts_frame = marker < 0xd0 && marker != 0xc4 && marker != 0xc8 && marker != 0xcc;
    if (starts_frame || marker == 0xf7) refuse_rare_kind(static_cast<int>(marker), {body, true});
  }
}

// In place. The inks are stored inverted, as Photoshop writes them.
void cmyk_to_rgb(uint8_t* pixels, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const int lightness = pixels[4 * i + 3];
    for (int c = 0; c < 3; ++c) pixels[3 * i + c] = multiply_levels(pixels[4 * i + c], lightness);
  }
}

class JpegCodec final : public Codec {
 public:
  JpegCodec() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = [](j_common_ptr jpeg) {
      std::longjmp(static_cast<JpegCodec*>(jpeg->client_data)->escape_, 1);
    };
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      if (level < 0) static_cast<JpegCodec*>(jpeg->client_data)->note_warning();
    };
    guarded([&] { jpeg_create_decompress(&jpeg_); });
  }
  ~JpegCodec() override { jpeg_destroy_decompress(&jpeg_); }

  Header open(Bytes file) override {
    const Preamble preamble = read_preamble(file);
    const std::string_view scans = as_text(file.subspan(preamble.scan_start));
    has_end_marker_ = scans.ends_with("\xff\xd9") || scans.find("\xff\xd9") != std::string_view::npos;
    ran_out_ = starved_ = false;
    guarded([&] {
      forget_tables();
      jpeg_mem_src(&jpeg_, file.data(), file.size());
      jpeg_read_header(&jpeg_, TRUE);
    });
    return {jpeg_.image_height, jpeg_.image_width, preamble.orientation, grey_or_rgb(jpeg_.num_components == 1)};
  }

  int max_reduction() const override { return 8; }

  Pixels decode(const Request& request) override {
    const bool cmyk = jpeg_.jpeg_color_space == JCS_CMYK || jpeg_.jpeg_color_space == JCS_YCCK;
    jpeg_.out_color_space = cmyk ? JCS_CMYK : JCS_RGB;
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = request.reduction;
    bool one_scan = false;
    guarded([&] {
      one_scan = jpeg_has_multiple_scans(&jpeg_) == FALSE && jpeg_.arith_code == FALSE;
      jpeg_start_decompress(&jpeg_);
    });
    const Box whole{0, 0, {static_cast<int>(jpeg_.output_height), static_cast<int>(jpeg_.output_width)}};
    // Stopping early must not hide a truncation, or the verdict on a file would depend on the crop.
    const bool can_stop_early = one_scan && has_end_marker_;
    // With rarer subsampling, such as 4:1:0, libjpeg-turbo's reduced regions differ from its whole image.
    const bool usual_sampling = jpeg_.max_h_samp_factor <= 2 && jpeg_.max_v_samp_factor <= 2;
    const Box box = can_stop_early && usual_sampling ? narrow_to(request.region) : whole;

    const int64_t row_bytes = int64_t{jpeg_.output_components} * box.size.width;
    uint8_t* pixels = request.buffer.reserve(row_bytes * box.size.height);
    guarded([&] {
      for (int y = 0; y < box.size.height; ++y) {
        JSAMPROW row = pixels + y * row_bytes;
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
    });
    // A single Huffman scan that lacks only its end marker is complete. Of other kinds one cannot tell.
    if (one_scan ? starved_ : ran_out_) throw BadImage(truncated);
    if (cmyk) cmyk_to_rgb(pixels, box.size.pixels());
    return Pixels{pixels, box.size}.crop(
        {request.region.top - box.top, request.region.left - box.left, request.region.size});
  }

 private:
  // libjpeg reports errors by a long jump, so `calls` must own nothing that has a destructor.
  void guarded(const auto& calls) {
    if (setjmp(escape_) == 0) return calls();
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    throw BadImage(ran_out_ ? truncated : fmt::format("the JPEG data is damaged ({})", message.data()));
  }

  // Other damage within a scan is let pass, as viewers do.
  void note_warning() {
    if (errors_.msg_code == JWRN_JPEG_EOF) {
      ran_out_ = true;
    } else if (ran_out_) {
      starved_ = true;
    }
  }

  // libjpeg would lend the last file's tables to one that lacks its own, and so tie pixels to the order of work.
  void forget_tables() {
    jpeg_destroy_decompress(&jpeg_);
    jpeg_create_decompress(&jpeg_);
  }

  // Positions the decoder at a box around `region`, and returns that box. Chroma upsampling treats the box's
  // sides as the image's, so they are kept clear of the region.
  Box narrow_to(const Box& region) {
    constexpr int margin = 8;
    JDIMENSION left = std::max(region.left - margin, 0);
    JDIMENSION width = std::min<JDIMENSION>(region.right() + margin, jpeg_.output_width) - left;
    guarded([&] {
      jpeg_crop_scanline(&jpeg_, &left, &width);
      if (region.top > 0) jpeg_skip_scanlines(&jpeg_, region.top);
    });
    return {region.top, static_cast<int>(left), {region.size.height, static_cast<int>(width)}};
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  bool has_end_marker_ = false;
  bool ran_out_ = false;  // libjpeg looked past the end of the file.
  bool starved_ = false;  // And then needed what was not there.
};

}  // namespace

std::unique_ptr<Codec> make_jpeg_codec() { return std::make_unique<JpegCodec>(); }

}  // namespace tacit::formats
