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
  sets_ = (listed_ ? open_on_all_ranks(world, what, open_list)
                   : open_all_images(settings.path(name), what, settings, world, observer))
              .sets();
}

std::string AskedImages::name(int64_t index) const {
  auto set = sets_.begin();
  for (; index >= (*set)->size(); ++set) index -= (*set)->size();
  return (*set)->name(index);
}

void AskedImages::require_all(const std::vector<int64_t>& indices) const {
  for (int64_t i = 0; listed_ && i < sets_.front()->size(); ++i) {
    if (i < std::ssize(indices) && indices[i] == i) continue;
    throw Shared<InputError>(fmt::format("{} cannot be read. See `tacit check`, or leave it out.", name(i)));
  }
}

}  // namespace tacit
