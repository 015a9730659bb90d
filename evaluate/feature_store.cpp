#include "evaluate/feature_store.h"

#include <fmt/core.h>

#include <cstring>
#include <mutex>
#include <numeric>
#include <unordered_map>

#include "data/parallel.h"
#include "engine/host_memory.h"
#include "evaluate/knn.h"

namespace tacit {
namespace {

constexpr int waiting_threads = 8;  // They mostly wait, for a disk or a file server.

struct ImageKeys {
  StoreKey content;
  StoreKey stamp;  // None, unless it was the same before and after the file was read.
};

StoreKey key_of_stamp(const std::string& stamp) { return stamp.empty() ? StoreKey() : StoreKey().then(stamp); }

StoredImage read_with_keys(const Dataset& images, int64_t index, ReusedBuffer& buffer, ImageKeys& keys) {
  const std::string stamp = images.stamp(index);
  const StoredImage image = images.read(index, buffer);
  const auto [bands, rgb, type] = image.bare_bands;
  keys.content = StoreKey()
                     .then(std::as_bytes(image.bytes))
                     .then(fmt::format("{} {} {} {} {}", to_string(image.bare_size), bands, rgb, static_cast<int>(type),
                                       image.max_megapixels));
  keys.stamp = stamp == images.stamp(index) ? key_of_stamp(stamp) : StoreKey();
  return image;
}

// A file may change at any moment, so features are filed under the very bytes that the loader was given.
class NotedImages final : public Dataset {
 public:
  explicit NotedImages(DatasetPtr images) : images_(std::move(images)) {}

  int64_t size() const override { return images_->size(); }
  int label(int64_t index) const override { return images_->label(index); }
  const std::vector<std::string>& classes() const override { return images_->classes(); }
  std::string name(int64_t index) const override { return images_->name(index); }
  ImageSize typical_size() const override { return images_->typical_size(); }
  uint64_t fingerprint() const override { return images_->fingerprint(); }
  uint64_t digest() const override { return images_->digest(); }
  bool decoded() const override { return images_->decoded(); }

  StoredImage read(int64_t index, ReusedBuffer& buffer) const override {
    ImageKeys keys;
    const StoredImage image = read_with_keys(*images_, index, buffer, keys);
    const std::scoped_lock lock(mutex_);
    const auto [noted, is_first] = keys_.emplace(index, keys);
    if (!is_first && noted->second.content != keys.content) noted->second = {};  // Either may have been embedded.
    return image;
  }

  ImageKeys take_keys(int64_t index) {
    const std::scoped_lock lock(mutex_);
    const auto noted = keys_.extract(index);
    return noted ? noted.mapped() : ImageKeys();
  }

 private:
  DatasetPtr images_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<int64_t, ImageKeys> keys_;
};

std::span<const std::byte> bytes_of(const StoreKey& key) { return std::as_bytes(std::span(&key, 1)); }

}  // namespace

SettingSpec store_setting() {
  return {"no-store", SettingSpec::Type::flag, SettingSpec::Role::launch,
          "Neither use nor keep features in the cache folder"};
}

StoreKey trunk_key(const Session& session, const Checkpoint& weights) {
  ModelSpec model = weights.model;
  const Head all_heads = model.head.then(model.predictor).then(model.classifier);
  model.head = model.predictor = model.classifier = {};
  model.output = ModelSpec::Output::trunk;
  StoreKey key = StoreKey().then(
      fmt::format("{} {} {} {}", source_digest(), session.backend->name(), session.precision_name, model.to_json()));
  for (const auto& tensor : weights.tensors) {
    const auto& [name, array] = tensor;
    const auto owns_it = [&](const HeadLayer& layer) {
      return tensor.first.starts_with("encoder." + layer.name + ".");
    };
    if (!name.starts_with("encoder.") || std::ranges::any_of(all_heads.layers, owns_it)) continue;
    key = key.then(fmt::format("{} {} {}", name, name_of(array.dtype), to_string(array.shape))).then(array.bytes);
  }
  return key;
}

FeatureStore::FeatureStore(StoreFolder folder, StoreKey network, int64_t width)
    : folder_(std::move(folder)),
      width_(width),
      contents_by_stamp_(folder_, StoreKey().then("contents by stamp"), sizeof(StoreKey)),
      features_by_content_(folder_, network, width * int64_t{sizeof(float)}) {}

Features FeatureStore::find(const Dataset& images, int64_t first, int64_t end) {
  Features found{.width = width_};
  if (features_by_content_.empty()) return found;
  const int64_t count = end - first;
  std::vector<StoreKey> stamps(count), contents(count);
  visit_in_parallel<ReusedBuffer>(count, waiting_threads, [&](ReusedBuffer& /*buffer*/, int64_t place) {
    stamps[place] = key_of_stamp(images.stamp(first + place));
    return true;
  });
  contents_by_stamp_.find(stamps, [&](int64_t place, std::span<const std::byte> row) {
    std::memcpy(&contents[place], row.data(), row.size());
    stamps[place] = {};  // From here on, `stamps` has those that the store lacks.
  });
  visit_in_parallel<ReusedBuffer>(count, waiting_threads, [&](ReusedBuffer& buffer, int64_t place) {
    if (contents[place]) return true;
    ImageKeys keys;
    try {
      read_with_keys(images, first + place, buffer, keys);
    } catch (const BadImage&) {
      return true;  // The loader will say why.
    }
    contents[place] = keys.content;
    stamps[place] = keys.stamp;
    return true;
  });

  std::vector<bool> is_found(count);
  features_by_content_.find(contents, [&](int64_t place, std::span<const std::byte> row) {
    if (found.values.empty()) {
      found.values.reserve(count * width_);
      prefer_huge_pages(found.values.data(), count * row.size());
      found.values.resize(count * width_);
      found.indices.resize(count);
      std::iota(found.indices.begin(), found.indices.end(), first);
    }
    std::memcpy(&found.values[place * width_], row.data(), row.size());
    is_found[place] = true;
  });
  for (int64_t place = 0; place < count; ++place) {
    if (is_found[place] && stamps[place]) contents_by_stamp_.add(stamps[place], bytes_of(contents[place]));
  }
  contents_by_stamp_.save();
  folder_.make_room(0);  // The limit may have been lowered.
  return select_rows(std::move(found), [&](int64_t index) { return is_found[index - first]; });
}

void FeatureStore::record(const DatasetPtr& images, const std::function<void(const DatasetPtr&, const Keep&)>& embed) {
  const auto noted = std::make_shared<NotedImages>(images);
  const auto save = [&] {
    features_by_content_.save();
    contents_by_stamp_.save();
  };
  try {
    embed(noted, [&](const Features& batch) {
      for (int64_t row = 0; row < batch.rows(); ++row) {
        const auto [content, stamp] = noted->take_keys(batch.indices[row]);
        if (content) features_by_content_.add(content, std::as_bytes(batch.row(row)));
        if (stamp) contents_by_stamp_.add(stamp, bytes_of(content));
      }
    });
  } catch (...) {
    save();
    throw;
  }
  save();
}

}  // namespace tacit
