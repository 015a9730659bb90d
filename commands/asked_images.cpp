#include "commands/asked_images.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "evaluate/open_images.h"
#include "run/same_data.h"

namespace tacit {

AskedImages::AskedImages(const std::vector<ListedImage>& listed, const std::string& name, const std::string& what,
                         Settings& settings, Communicator& world, Observer& observer)
    : listed_(!listed.empty()) {
  const auto open_list = [&] {
    if (settings.given(name)) throw InputError(fmt::format("there is both a list of images and {}. Give one.", what));
    return Splits{open_image_list(listed, name, settings.real("max-megapixels", default_max_megapixels))};
  };
  if (listed_) {
    sets_ = open_on_all_ranks(world, what, open_list).sets();
  } else {
    std::vector<std::filesystem::path> paths = settings.paths(name);
    if (paths.empty()) paths.emplace_back();  // To be refused as missing.
    for (const std::filesystem::path& path : paths) {
      std::ranges::copy(open_images_or_features(path, what, settings, world, observer).sets(),
                        std::back_inserter(sets_));
    }
  }
  all_ = concatenate(sets_);
}

void AskedImages::require_all(const std::vector<int64_t>& indices) const {
  for (int64_t i = 0; listed_ && i < sets_.front()->size(); ++i) {
    if (i < std::ssize(indices) && indices[i] == i) continue;
    throw Shared<InputError>(fmt::format("{} cannot be read. See `tacit check`, or leave it out.", all_->name(i)));
  }
}

}  // namespace tacit
