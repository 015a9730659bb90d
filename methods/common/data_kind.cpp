#include "methods/common/data_kind.h"

#include "methods/common/views.h"
#include "weights/model.h"

namespace tacit {

SettingSpec data_kind_setting() {
  return {.name = "recipe",
          .type = SettingSpec::Type::text,
          .role = SettingSpec::Role::result,
          .help = "The defaults for photographs, colour thumbnails or grey ones; default: what the data is",
          .choices = {"imagenet", "cifar10", "fashion"}};
}

ViewRecipe DataKind::view(ImageSize size) const {
  return grey ? grey_view(size) : contrastive_view(size, photos ? 1 : 0.5, photos);
}

DataKind resolve_data_kind(Settings& settings, const Dataset* images) {
  const ImageSize size = images ? image_size_for(*images) : ImageSize{224, 224};
  const bool small = images != nullptr && is_small(size);
  const std::string name = settings.text("recipe", !small ? "imagenet" : is_grey(*images) ? "fashion" : "cifar10");
  if (name == "imagenet") return {true, false, {.image_size = size}};
  const bool grey = name == "fashion";
  return {false, grey, {"resnet18", grey ? 0.25 : 1, small ? size : ImageSize{32, 32}, name}};
}

}  // namespace tacit
