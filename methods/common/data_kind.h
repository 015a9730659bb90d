// --recipe, for methods whose defaults follow the kind of image.
#pragma once

#include "data/dataset.h"
#include "data/view.h"
#include "run/model_spec.h"

namespace tacit {

SettingSpec data_kind_setting();

struct DataKind {
  // The usual view for a contrastive loss.
  ViewRecipe view(ImageSize size) const;

  bool photos, grey;  // Otherwise thumbnails, and in colour.
  ModelSpec::Defaults model;
};

// `images` is null for --fake.
DataKind resolve_data_kind(Settings& settings, const Dataset* images);

}  // namespace tacit
