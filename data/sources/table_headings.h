// What the usual headings of a table's columns mean. Case, spaces, hyphens and underscores do not count.
#pragma once

#include "data/sources/listing.h"

namespace tacit::sources::table {

enum class Heading : uint8_t {
  unknown,
  path,         // path, filename, image
  image_id,     // image_id, id_code
  id,           // The image's if it comes first, and else perhaps an identity's.
  row_number,   // index, row, or none at all
  label,        // label, class, target
  minor_label,  // item_id, tags: the labels where there is no `label`.
  camera,
  split,        // split, partition
  maybe_split,  // set, phase: only if its cells name splits.
  detail,       // width, caption, mask: never the labels.
};

std::string plain_heading(std::string_view heading);
Heading meaning_of(std::string_view heading);
bool heads_images(std::string_view heading);

// The split that a column of ones and zeros marks, for headings such as is_valid and is_training_img.
Split split_marked_by(std::string_view heading);

// For a cell under a heading such as "set": "Training", "PublicTest" or "te".
Split split_in_cell(std::string_view cell);

// The one split among the words of a name such as trainLabels, PublicTest or jpeg/train/.
Split split_mentioned_in(std::string_view name);

// For a heading or a path such as mask_path or annotations/trimaps/.
bool mentions_masks(std::string_view name);

}  // namespace tacit::sources::table
