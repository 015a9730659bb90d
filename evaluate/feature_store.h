// The features that one network has computed before, kept in the user's cache folder.
//
// A row belongs to the bytes of an image, wherever they lie. So that unchanged files need not be read, a second kind of
// row says which bytes a file had when it bore a certain stamp.
#pragma once

#include "evaluate/features.h"
#include "evaluate/store/row_store.h"
#include "run/checkpoint.h"

namespace tacit {

// --no-store. Only commands that offer it use the store.
SettingSpec store_setting();

// Of all that decides on the trunk's features of an image, but the image.
StoreKey trunk_key(const Session& session, const Checkpoint& weights);

// Each rank has its own, which uses the folder of its machine.
class FeatureStore {
 public:
  FeatureStore(StoreFolder folder, StoreKey network, int64_t width);
  FeatureStore(const FeatureStore&) = delete;
  FeatureStore& operator=(const FeatureStore&) = delete;

  // Those that it has of the images from `first` up to `end`.
  Features find(const Dataset& images, int64_t first, int64_t end);

  // Gives `embed` the images, as a data set that notes the bytes which are really read, and a function that it calls
  // with their features.
  using Keep = std::function<void(const Features& batch)>;
  void record(const DatasetPtr& images, const std::function<void(const DatasetPtr& noted, const Keep& keep)>& embed);

 private:
  StoreFolder folder_;
  int64_t width_;
  RowStore contents_by_stamp_, features_by_content_;
};

}  // namespace tacit
