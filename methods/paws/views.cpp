#include "methods/paws/views.h"

#include "methods/common/views.h"
#include "weights/model.h"

namespace tacit {
namespace {

const char* usual_augmentation(ImageSize size, bool grey, bool pretrained) {
  if (is_small(size)) return grey || pretrained ? "gentle" : "cifar10";
  return pretrained ? "crops" : "imagenet";
}

}  // namespace

SettingSpecs PawsViews::settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {.name = "augment",
       .type = text,
       .role = result,
       .help = "Whose crops and colour changes; gentle (for thumbnails) and crops (for photos) change only brightness "
               "and contrast",
       .choices = {"imagenet", "cifar10", "gentle", "crops"}},
      {"color-jitter", real, result, "Its strength: 1 for imagenet, 0.25 for crops, and otherwise 0.5", 0, 2.5},
      {"no-flip", flag, result, "Never mirror an image: for digits, letters and the like"},
  };
}

PawsViews::PawsViews(Settings& settings, ImageSize size, bool grey)
    : size_(size),
      name_(settings.text("augment", usual_augmentation(size, grey, adapts_gently(settings)))),
      jitter_(settings.real("color-jitter", name_ == "imagenet" ? 1
                                            : name_ == "crops"  ? gentle_jitter / 0.8
                                                                : 0.5)),
      flip_probability_(settings.flag("no-flip") ? 0 : 0.5) {}

ViewRecipe PawsViews::view(ImageSize size, RandomCrop crop) const {
  const double strength = 0.8 * jitter_;
  if (name_ == "gentle" || name_ == "crops")
    return {size, crop, flip_probability_, {ColorJitter{0.8, strength, strength, 0, 0}}};
  const ColorJitter jitter{0.8, strength, strength, strength, 0.2 * jitter_};
  if (photos()) return {size, crop, flip_probability_, {jitter, Grey{0.2}, Blur{0.5}}};
  return {size, crop, flip_probability_, {jitter, Solarize{0.2}, Equalize{0.2}}};
}

ViewRecipe PawsViews::large(bool beside_small) const {
  if (name_ == "crops") return view(size_, gentle_crop);
  if (photos()) return view(size_, {beside_small ? 0.14 : 0.08});
  return view(size_, {beside_small ? 0.75 : 0.5});
}

// 224 pixels give 96. Both 32 and 28 give 18.
ViewRecipe PawsViews::small() const {
  const auto side = [&](int large) {
    return std::max(1, photos() ? large * 3 / 7 : std::max(large * 9 / 16, std::min(large * 2 / 3, 18)));
  };
  return view({side(size_.height), side(size_.width)}, photos() ? RandomCrop{0.05, 0.14} : RandomCrop{0.3, 0.75});
}

ViewRecipe PawsViews::plain() const {
  if (photos()) return {size_, RandomCrop{0.08}, flip_probability_};
  return {size_, CenterCrop{}, flip_probability_};
}

}  // namespace tacit
