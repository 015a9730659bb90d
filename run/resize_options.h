// How an image is brought to a model's size outside training: what --resize-options says.
#pragma once

#include <string>
#include <string_view>

#include "data/view.h"

namespace tacit {

struct ResizeOptions {
  // These, as "KEY=VALUE,..." changes them. Throws InputError.
  ResizeOptions with(std::string_view text) const;
  // Every key, so that the text means the same whatever it is laid over.
  std::string text() const;
  // Those of a network that was trained here from scratch, which no file records.
  bool is_default() const { return *this == ResizeOptions(); }
  bool operator==(const ResizeOptions&) const = default;

  ResizeFilter filter = ResizeFilter::fast;
  double crop = 0;  // The share of a side that the centre keeps, or 0 to go by the model's size.
  bool rounds_down = false, stretched = false;  // As in `CenterCrop`.
};

std::string_view name_of(ResizeFilter filter);

}  // namespace tacit
