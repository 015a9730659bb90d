// The first frame of a GIF, through giflib.
#include <fmt/core.h>
#include <gif_lib.h>

#include <array>

#include "data/codecs/formats.h"

namespace tacit::formats {
namespace {

class GifCodec final : public Codec {
 public:
  Header open(Bytes file) override {
    unread_ = file;
    ran_out_ = false;
    transparent_ = NO_TRANSPARENT_COLOR;
    int error = 0;
    gif_.reset(DGifOpen(this, read_bytes, &error));
    if (!gif_) fail(error);
    for (GifRecordType record = UNDEFINED_RECORD_TYPE; record != IMAGE_DESC_RECORD_TYPE;) {
      check(DGifGetRecordType(gif_.get(), &record));
      if (record == TERMINATE_RECORD_TYPE) fail(D_GIF_ERR_NO_IMAG_DSCR);
      if (record == EXTENSION_RECORD_TYPE) read_extension();
    }
    check(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    if (frame.Height < 1 || frame.Width < 1) fail(D_GIF_ERR_NO_IMAG_DSCR);
    // Viewers enlarge a screen that is too small for the frame.
    size_ = {std::max(gif_->SHeight, frame.Top + frame.Height), std::max(gif_->SWidth, frame.Left + frame.Width)};
    return {size_.height, size_.width};
  }

  Pixels decode(const Request& request) override {
    const GifImageDesc& frame = gif_->Image;
    uint8_t* const pixels = request.buffer.reserve(size_.rgb_bytes());
    if (size_ != ImageSize{frame.Height, frame.Width}) {
      const bool opaque = transparent_ == NO_TRANSPARENT_COLOR && gif_->SColorMap != nullptr;
      const Color background = opaque ? palette_of(gif_->SColorMap)[gif_->SBackGroundColor] : white;
      for (int64_t i = 0; i < size_.pixels(); ++i) std::ranges::copy(background, pixels + 3 * i);
    }

    const Palette palette = palette_of(frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap);
    std::vector<GifPixelType> indices(frame.Width);
    const auto read_rows = [&](int first, int step) {
      for (int64_t y = first; y < frame.Height; y += step) {
        check(DGifGetLine(gif_.get(), indices.data(), frame.Width));
        uint8_t* out = pixels + 3 * ((frame.Top + y) * size_.width + frame.Left);
        for (const GifPixelType index : indices) out = std::ranges::copy(palette[index], out).out;
      }
    };
    if (frame.Interlace) {
      read_rows(0, 8), read_rows(4, 8), read_rows(2, 4), read_rows(1, 2);
    } else {
      read_rows(0, 1);
    }
    return Pixels{pixels, size_}.crop(request.region);
  }

 private:
  using Color = std::array<uint8_t, 3>;
  using Palette = std::array<Color, 256>;
  static constexpr Color white{255, 255, 255};

  struct Close {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int read_bytes(GifFileType* gif, GifByteType* out, int wanted) {
    auto& self = *static_cast<GifCodec*>(gif->UserData);
    const int count = static_cast<int>(std::min<size_t>(wanted, self.unread_.size()));
    std::copy_n(self.unread_.data(), count, out);
    self.unread_ = self.unread_.subspan(count);
    self.ran_out_ = self.ran_out_ || count < wanted;
    return count;
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;  // Its length, then its bytes.
    check(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control{};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_ = control.TransparentColor;
    }
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  // Without a table the indices are grey, as in Pillow.
  Palette palette_of(const ColorMapObject* table) const {
    Palette palette{};
    for (int i = 0; i < std::ssize(palette); ++i) {
      if (i == transparent_) {
        palette[i] = white;
      } else if (table == nullptr) {
        palette[i].fill(i);
      } else if (i < table->ColorCount) {
        palette[i] = {table->Colors[i].Red, table->Colors[i].Green, table->Colors[i].Blue};
      }
    }
    return palette;
  }

  void check(int status) const {
    if (status != GIF_OK) fail(gif_->Error);
  }

  [[noreturn]] void fail(int error) const {
    const char* reason = GifErrorString(error);
    throw BadImage(ran_out_ ? truncated
                            : fmt::format("the GIF data is damaged ({})", reason != nullptr ? reason : "bad codes"));
  }

  std::unique_ptr<GifFileType, Close> gif_;
  Bytes unread_;
  bool ran_out_ = false;
  int transparent_ = NO_TRANSPARENT_COLOR;
  ImageSize size_;
};

}  // namespace

std::unique_ptr<Codec> make_gif_codec() { return std::make_unique<GifCodec>(); }

}  // namespace tacit::formats
