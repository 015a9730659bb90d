#include "data/dataset.h"
#include "io/hash.h"

namespace tacit {
namespace {

template <class T>
uint64_t hash_values(const std::vector<T>& values, uint64_t hash) {
  return hash_bytes({reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(T)}, hash);
}

class Subset : public Dataset {
 public:
  Subset(DatasetPtr whole, std::vector<int64_t> indices) : whole_(std::move(whole)), indices_(std::move(indices)) {}

  int64_t size() const override { return std::ssize(indices_); }
  int label(int64_t index) const override { return whole_->label(indices_[index]); }
  const std::vector<std::string>& classes() const override { return whole_->classes(); }
  std::string name(int64_t index) const override { return whole_->name(indices_[index]); }
  IdentityRecord identity_of(int64_t index) const override { return whole_->identity_of(indices_[index]); }
  ImageSize typical_size() const override { return whole_->typical_size(); }
  BandCensus band_census() const override { return whole_->band_census(); }
  uint64_t fingerprint() const override { return hash_values(indices_, whole_->fingerprint()); }
  uint64_t digest() const override { return mix_bits(fingerprint() + whole_->digest()); }
  bool decoded() const override { return whole_->decoded(); }
  StoredImage read(int64_t index, ReusedBuffer& buffer) const override { return whole_->read(indices_[index], buffer); }
  std::string stamp(int64_t index) const override { return whole_->stamp(indices_[index]); }

 private:
  DatasetPtr whole_;
  std::vector<int64_t> indices_;
};

class Relabelled final : public Subset {
 public:
  Relabelled(DatasetPtr whole, std::vector<int64_t> indices, std::vector<int> labels, std::vector<std::string> classes)
      : Subset(std::move(whole), std::move(indices)), labels_(std::move(labels)), classes_(std::move(classes)) {}

  int label(int64_t index) const override { return labels_[index]; }
  const std::vector<std::string>& classes() const override { return classes_; }
  uint64_t fingerprint() const override { return hash_values(labels_, Subset::fingerprint()); }

 private:
  std::vector<int> labels_;
  std::vector<std::string> classes_;
};

}  // namespace

DatasetPtr subset(DatasetPtr whole, std::vector<int64_t> indices, std::vector<int> labels,
                  std::vector<std::string> classes) {
  return std::make_shared<Relabelled>(std::move(whole), std::move(indices), std::move(labels), std::move(classes));
}

DatasetPtr subset(DatasetPtr whole, std::vector<int64_t> indices) {
  return std::make_shared<Subset>(std::move(whole), std::move(indices));
}

}  // namespace tacit
