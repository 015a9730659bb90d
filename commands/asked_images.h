// The images that `predict` and `search` are asked about: those that a setting names, or their features in a file, or
// a program's own list.
#pragma once

#include <string>
#include <vector>

#include "data/sources/image_list.h"
#include "run/session.h"

namespace tacit {

class AskedImages {
 public:
  // `listed` takes the place of the setting `name`, which messages call `what`. All ranks call it together.
  AskedImages(const std::vector<ListedImage>& listed, const std::string& name, const std::string& what,
              Settings& settings, Communicator& world, Observer& observer);

  const std::vector<DatasetPtr>& sets() const { return sets_; }
  // The sets as one, the training images first.
  const DatasetPtr& all() const { return all_; }
  // Each image of a list must have its answer. For a list, this throws InputError at the first that is not in
  // `indices`.
  void require_all(const std::vector<int64_t>& indices) const;

 private:
  std::vector<DatasetPtr> sets_;
  DatasetPtr all_;
  bool listed_;
};

}  // namespace tacit
