#include <algorithm>
#include <unordered_map>

#include "data/dataset.h"
#include "engine/random.h"

namespace tacit {
namespace {

class Concatenation final : public Dataset {
 public:
  explicit Concatenation(std::vector<DatasetPtr> parts) : parts_(std::move(parts)) {
    std::unordered_map<std::string, int> by_name;
    for (const DatasetPtr& part : parts_) {
      starts_.push_back(starts_.back() + part->size());
      labels_.emplace_back();
      for (const std::string& name : part->classes()) {
        const auto [entry, is_new] = by_name.emplace(name, std::ssize(classes_));
        if (is_new) classes_.push_back(name);
        labels_.back().push_back(entry->second);
      }
    }
  }

  int64_t size() const override { return starts_.back(); }
  const std::vector<std::string>& classes() const override { return classes_; }
  ImageSize typical_size() const override { return parts_.front()->typical_size(); }
  BandCensus band_census() const override { return parts_.front()->band_census(); }
  uint64_t fingerprint() const override { return mixed(&Dataset::fingerprint); }
  uint64_t digest() const override { return mixed(&Dataset::digest); }
  bool decoded() const override { return std::ranges::all_of(parts_, &Dataset::decoded); }

  int label(int64_t index) const override {
    const auto [part, within] = locate(index);
    const int own = parts_[part]->label(within);
    return own < 0 ? -1 : labels_[part][own];
  }
  std::string name(int64_t index) const override {
    const auto [part, within] = locate(index);
    return parts_[part]->name(within);
  }
  StoredImage read(int64_t index, ReusedBuffer& buffer) const override {
    const auto [part, within] = locate(index);
    return parts_[part]->read(within, buffer);
  }
  std::string stamp(int64_t index) const override {
    const auto [part, within] = locate(index);
    return parts_[part]->stamp(within);
  }

 private:
  std::pair<size_t, int64_t> locate(int64_t index) const {
    const size_t part = std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
    return {part, index - starts_[part]};
  }

  uint64_t mixed(uint64_t (Dataset::*hash_of)() const) const {
    uint64_t hash = (*parts_.front().*hash_of)();
    for (const DatasetPtr& part : std::span(parts_).subspan(1)) hash = mix_bits(hash) + (*part.*hash_of)();
    return hash;
  }

  std::vector<DatasetPtr> parts_;
  std::vector<int64_t> starts_{0};
  std::vector<std::string> classes_;
  std::vector<std::vector<int>> labels_;  // For each part, where its classes are among all.
};

}  // namespace

DatasetPtr concatenate(std::vector<DatasetPtr> parts) {
  return parts.size() == 1 ? parts.front() : std::make_shared<Concatenation>(std::move(parts));
}

}  // namespace tacit
