// How PAWS shows an image to the network (Assran et al. 2021, appendix A).
#pragma once

#include "data/dataset.h"
#include "data/view.h"
#include "run/settings.h"

namespace tacit {

class PawsViews {
 public:
  // --augment, --color-jitter and --no-flip.
  static SettingSpecs settings();
  PawsViews(Settings& settings, ImageSize size, bool grey);

  // Beside small views, the large ones keep more of the image.
  ViewRecipe large(bool beside_small) const;
  ViewRecipe small() const;
  // For fine-tuning: no change of colour.
  ViewRecipe plain() const;

  const std::string& name() const { return name_; }

 private:
  bool photos() const { return name_ == "imagenet" || name_ == "crops"; }
  ViewRecipe view(ImageSize size, RandomCrop crop) const;

  ImageSize size_;
  std::string name_;
  double jitter_, flip_probability_;
};

}  // namespace tacit
