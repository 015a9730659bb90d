#include "commands/image_copies.h"

#include <fmt/core.h>

#include "data/codecs/formats.h"
#include "data/codecs/png_encoder.h"
#include "data/decoder.h"
#include "engine/error.h"
#include "evaluate/feature_file.h"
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

ImageCopies::ImageCopies(std::string flag, const fs::path& folder, const fs::path& data, DatasetPtr images)
    : flag_(std::move(flag)), images_(std::move(images)) {
  if (lies_in(folder, data)) {
    throw InputError(
        fmt::format("{} {} lies in {}, where the copies would count as more of its images. Choose another {}.", flag_,
                    folder.string(), data.string(), flag_));
  }
  if (ReusedBuffer buffer; as_feature_file(images_) != nullptr)
    read(0, buffer);  // They may have come without pictures.
  folder_ = make_output_folder(flag_, folder);
}

StoredImage ImageCopies::read(int64_t index, ReusedBuffer& buffer) const try {
  return images_->read(index, buffer);
} catch (const BadImage& error) {
  throw InputError(fmt::format("{} cannot be copied to {}: {}.", images_->name(index), flag_, error.what()));
}

fs::path ImageCopies::add(int64_t index) const {
  ReusedBuffer buffer;
  const StoredImage image = read(index, buffer);
  fs::path name = fs::path(images_->name(index)).filename();
  if (std::error_code absent; !fs::exists(images_->name(index), absent)) {
    name = name.string().substr(name.string().find(':') + 1);  // A member of an archive is called ARCHIVE:NAME.
  }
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
}

}  // namespace tacit
