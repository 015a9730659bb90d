#include "data/sources/image_list.h"

#include <fmt/core.h>

#include <map>

#include "data/sources/listing.h"
#include "io/hash.h"

namespace tacit {
namespace {

class ImageList final : public Dataset {
 public:
  ImageList(const std::vector<ListedImage>& images, std::string name, double max_megapixels) : name_(std::move(name)) {
    sources::Listing listing{.source = "the list"};
    for (const ListedImage& image : images) {
      if (const auto* file = std::get_if<std::filesystem::path>(&image)) {
        entries_.push_back({std::ssize(listing.entries)});
        listing.entries.push_back({listing.text->keep(file->native())});
      } else {
        entries_.push_back({.bare = std::get<BareImage>(image)});
      }
    }
    if (!listing.entries.empty()) files_ = sources::make_file_dataset(std::move(listing), {}, max_megapixels);
  }

  int64_t size() const override { return std::ssize(entries_); }
  int label(int64_t /*index*/) const override { return -1; }
  const std::vector<std::string>& classes() const override { return no_classes_; }
  ImageSize typical_size() const override { return files_ ? files_->typical_size() : entries_.front().bare.size; }
  bool decoded() const override { return !files_; }

  // The commonest kind among the arrays, unless files are more.
  BandCensus band_census() const override {
    BandCensus census = files_ ? files_->band_census() : BandCensus{};
    int64_t most = files_ ? files_->size() : 0;
    std::map<std::tuple<int, bool, SampleType>, int64_t> counts;
    for (const Entry& entry : entries_) {
      if (entry.file >= 0) continue;
      const StoredBands& bands = entry.bare.bands;
      census.any_deep = census.any_deep || bands.deep();
      const int64_t count = ++counts[{bands.count, bands.rgb, bands.type}];
      if (count > most) most = count, census.usual = bands;
    }
    return census;
  }

  std::string name(int64_t index) const override {
    const Entry& entry = entries_[index];
    return entry.file >= 0 ? files_->name(entry.file) : fmt::format("{}[{}]", name_, index);
  }

  uint64_t fingerprint() const override {
    uint64_t hash = files_ ? files_->fingerprint() : 0;
    for (const Entry& entry : entries_) hash = hash_bytes(entry.bare.bytes, hash);
    return hash;
  }

  StoredImage read(int64_t index, ReusedBuffer& buffer) const override {
    const Entry& entry = entries_[index];
    if (entry.file >= 0) return files_->read(entry.file, buffer);
    return {.bytes = entry.bare.bytes, .bare_size = entry.bare.size, .bare_bands = entry.bare.bands};
  }

  std::string stamp(int64_t index) const override {
    return entries_[index].file >= 0 ? files_->stamp(entries_[index].file) : "";
  }

 private:
  struct Entry {
    int64_t file = -1;  // Its place in `files_`, if it is one.
    BareImage bare;
  };

  std::string name_;
  std::vector<Entry> entries_;
  DatasetPtr files_;
  std::vector<std::string> no_classes_;
};

}  // namespace

DatasetPtr open_image_list(const std::vector<ListedImage>& images, const std::string& name, double max_megapixels) {
  return std::make_shared<ImageList>(images, name, max_megapixels);
}

}  // namespace tacit
