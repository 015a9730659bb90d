#include "commands/image_copies.h"

#include <fmt/core.h>

#include "data/codecs/formats.h"
#include "data/codecs/png_encoder.h"
#include "data/decoder.h"
#include "engine/error.h"
#include "io/outputs.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& path, const fs::path& folder) {
  std::error_code absent;
  const fs::path way = fs::relative(fs::absolute(path), fs::absolute(folder), absent);
  return !way.empty() && *way.begin() != "..";
}

}  // namespace

ImageCopies::ImageCopies(std::string flag, const fs::path& folder, const fs::path& data) : flag_(std::move(flag)) {
  if (lies_in(folder, data)) {
    throw InputError(
        fmt::format("{} {} lies in {}, where the copies would count as more of its images. Choose another {}.", flag_,
                    folder.string(), data.string(), flag_));
  }
  folder_ = make_output_folder(flag_, folder);
}

fs::path ImageCopies::add(const Dataset& images, int64_t index) const try {
  ReusedBuffer buffer;
  const StoredImage image = images.read(index, buffer);
  fs::path name = fs::path(images.name(index)).filename();
  std::string bytes(formats::as_text(image.bytes));
  if (image.bare_size.pixels() > 0) {
    Decoder decoder;
    decoder.open(image);
    bytes = encode_png(decoder.decode());
    name = fmt::format("{}.png", index);
  }
  for (int attempt = 1;; ++attempt) {
    fs::path copy =
        folder_ / (attempt == 1 ? name.string()
                                : fmt::format("{}-{}{}", name.stem().string(), attempt, name.extension().string()));
    if (fs::exists(fs::symlink_status(copy))) {
      if (fs::is_regular_file(copy) && fs::file_size(copy) == bytes.size() && file_starts_with(bytes)(copy))
        return copy;
      continue;
    }
    Outputs file(flag_, {{copy, [](const fs::path& /*other*/) { return false; }}});
    file[0].write(bytes);
    file.commit();
    return copy;
  }
} catch (const BadImage& error) {
  throw InputError(fmt::format("{} cannot be copied to {}: {}.", images.name(index), flag_, error.what()));
}

}  // namespace tacit
