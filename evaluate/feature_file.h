// Anyone's features in files, as `tacit embed` writes them: F.npy has the rows, and F.csv says whose they are.
#pragma once

#include <filesystem>

#include "evaluate/feature_table.h"
#include "evaluate/features.h"

namespace tacit {

bool names_feature_file(const std::filesystem::path& path);

// Some rows of such a file, in the place of their images. It reads an image from its path, if that leads to one.
class FeatureFile final : public Dataset {
 public:
  struct Whole;
  FeatureFile(std::shared_ptr<const Whole> whole, std::vector<int64_t> rows, std::vector<std::string> classes);

  const std::filesystem::path& path() const;
  int64_t width() const;
  // Of the images from `first` up to `end`. `sharers` are the ranks on this machine. Throws InputError.
  Features features(int64_t first, int64_t end, int sharers) const;
  DatasetPtr labelled_rows() const;
  // Throws InputError, which says what the table lacks, unless the images are of so many classes.
  void require_classes(size_t count) const;

  int64_t size() const override { return std::ssize(rows_); }
  int label(int64_t index) const override { return labels_[index]; }
  const std::vector<std::string>& classes() const override { return classes_; }
  std::string name(int64_t index) const override;
  ImageSize typical_size() const override { return {224, 224}; }
  uint64_t fingerprint() const override;
  bool decoded() const override { return false; }
  StoredImage read(int64_t index, ReusedBuffer& buffer) const override;

 private:
  std::shared_ptr<const Whole> whole_;
  std::vector<int64_t> rows_;
  std::vector<std::string> classes_;
  std::vector<int> labels_;
};

// Null for a set of images.
inline const FeatureFile* as_feature_file(const DatasetPtr& set) { return dynamic_cast<const FeatureFile*>(set.get()); }

// As `open_every_image` would give the images. `val`, if not empty, replaces their validation split.
// Both throw InputError.
Splits open_feature_files(const std::filesystem::path& data, const std::filesystem::path& val,
                          const DataOptions& options);
// To learn from and to score on: `data` must have two classes, `val` labels, and there is no `rest`.
Splits open_labelled_feature_files(const std::filesystem::path& data, const std::filesystem::path& val,
                                   const DataOptions& options);

}  // namespace tacit
