// Features in files, as `tacit embed` writes them: F.npy has the rows, and F.csv says whose they are.
#pragma once

#include <filesystem>

#include "evaluate/features.h"

namespace tacit {

bool names_stored_features(const std::filesystem::path& path);

class StoredFeatures {
 public:
  // Reads one rank's share of `data`, and of `val` unless that is empty. Throws InputError.
  StoredFeatures(const std::filesystem::path& data, const std::filesystem::path& val, const Communicator& world);

  // Data sets with the rows' labels and no pictures. A row's class is in the table's column `label`, or without one
  // is the folder that its `path` lies in.
  const Splits& splits() const { return splits_; }
  // Tells copies of the files apart, as ranks on other machines read their own.
  uint64_t digest() const { return digest_; }
  // The rank's share for one of those, once.
  Features take(const DatasetPtr& set) { return std::move(set == splits_.train ? train_ : val_); }

 private:
  Splits splits_;
  Features train_, val_;
  uint64_t digest_ = 0;
};

}  // namespace tacit
