#include "evaluate/feature_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <unordered_map>

#include "data/codecs/formats.h"
#include "engine/error.h"
#include "engine/host_memory.h"
#include "engine/random.h"
#include "io/input_file.h"
#include "io/npy.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;
using sources::Split;

// A matrix in a .npy file, read some rows at a time, as features may fill most of the memory.
class MatrixFile {
 public:
  explicit MatrixFile(const fs::path& npy) : name_(npy.string()), file_(name_.c_str()) {
    std::vector<uint8_t> buffer(1 << 16);
    std::string_view start = formats::as_text(file_.read(0, buffer));
    digest = hash_text(start);
    layout_ = take_npy_header(start, name_);
    header_bytes_ = start.data() - formats::as_text(buffer).data();
    const int64_t count = checked_count(layout_.shape).value_or(0);
    if (layout_.shape.size() != 2 || count == 0 || layout_.type.kind != ElementType::Kind::floating) {
      throw InputError(
          fmt::format("{} holds an array of shape {}, and features are a matrix of floats with a row for each image.",
                      name_, to_string(layout_.shape)));
    }
    if (count != (file_.size() - header_bytes_) / layout_.type.bytes)
      refuse_damaged(name_, "its shape does not fit its length");
  }

  int64_t rows() const { return layout_.shape[0]; }
  int64_t width() const { return layout_.shape[1]; }
  // So many rows make reads that are worth their cost.
  int64_t piece_rows() const { return layout_.column_major ? 4096 : ceil_div(1 << 14, width()); }

  std::vector<float> read(int64_t first, int64_t count) const {
    const int64_t bytes = layout_.type.bytes, runs = layout_.column_major ? width() : 1, step = width() / runs * bytes;
    std::vector<uint8_t> buffer(count * width() * bytes);
    for (int64_t run = 0; run < runs; ++run) {
      const std::span to = std::span(buffer).subspan(run * count * step, count * step);
      if (file_.read(header_bytes_ + (run * rows() + first) * step, to).size() < to.size())
        refuse_damaged(name_, "it ends early");
    }
    StoredArray piece = layout_;
    piece.shape[0] = count;
    return piece.unpack(formats::as_text(buffer), name_).values<float>();
  }

  uint64_t digest;  // Of its shape and first values.

 private:
  std::string name_;
  InputFile file_;
  StoredArray layout_;
  int64_t header_bytes_;
};

[[noreturn]] void refuse_unreadable(const fs::path& npy, const std::system_error& error) {
  throw InputError(fmt::format("cannot read {}: {}", npy.string(), error.code().message()));
}

}  // namespace

struct FeatureFile::Whole {
  Whole(const fs::path& npy, const DataOptions& options) try
      : path(npy), matrix(npy), table(npy, matrix.rows(), options) {
  } catch (const std::system_error& error) {
    refuse_unreadable(npy, error);
  }

  // Those for training, those for validation, and the rest.
  std::array<std::vector<int64_t>, 3> rows_by_split() const {
    const Split validation = std::ranges::count(table.splits, Split::val) > 0 ? Split::val : Split::test;
    std::array<std::vector<int64_t>, 3> rows;
    for (int64_t row = 0; row < matrix.rows(); ++row) {
      const Split split = table.splits.empty() ? Split::train : table.splits[row];
      rows[split == Split::train ? 0 : split == validation ? 1 : 2].push_back(row);
    }
    return rows;
  }

  fs::path path;
  MatrixFile matrix;
  FeatureTable table;
};

FeatureFile::FeatureFile(std::shared_ptr<const Whole> whole, std::vector<int64_t> rows,
                         std::vector<std::string> classes)
    : whole_(std::move(whole)), rows_(std::move(rows)), classes_(std::move(classes)), labels_(rows_.size(), -1) {
  std::unordered_map<std::string_view, int> by_name{{"", -1}};
  for (int label = 0; label < std::ssize(classes_); ++label) by_name[classes_[label]] = label;
  const std::vector<std::string>& names = whole_->table.labels;
  for (int64_t index = 0; index < std::ssize(rows_) && !names.empty(); ++index) {
    labels_[index] = by_name.at(names[rows_[index]]);
  }
}

const fs::path& FeatureFile::path() const { return whole_->path; }

int64_t FeatureFile::width() const { return whole_->matrix.width(); }

uint64_t FeatureFile::fingerprint() const { return mix_bits(whole_->matrix.digest + rows_.size()); }

std::string FeatureFile::name(int64_t index) const {
  const std::vector<std::string>& paths = whole_->table.paths;
  const int64_t row = rows_[index];
  return paths.empty() || paths[row].empty() ? fmt::format("{}[{}]", path().string(), row) : paths[row];
}

StoredImage FeatureFile::read(int64_t index, ReusedBuffer& buffer) const {
  const std::string file = name(index);
  if (std::error_code absent; !fs::is_regular_file(file, absent)) throw BadImage("there is no such file");
  return sources::read_entry({}, {file}, default_max_megapixels, buffer);
}

Features FeatureFile::features(int64_t first, int64_t end, int sharers) const try {
  const MatrixFile& matrix = whole_->matrix;
  const size_t bytes = (end - first) * width() * sizeof(float), room = available_host_bytes(sharers);
  if (bytes > room) {
    throw OutOfMemory(fmt::format(
        "{} needs {} MiB of main memory for each rank, and {} MiB is free. Use fewer rows, or more machines.",
        path().string(), bytes >> 20, room >> 20));
  }
  Features share{.width = width()};
  share.values.reserve((end - first) * width());
  prefer_huge_pages(share.values.data(), bytes);
  for (int64_t index = first; index < end;) {
    const int64_t start = rows_[index], count = std::min(matrix.piece_rows(), rows_[end - 1] + 1 - start);
    const std::vector<float> piece = matrix.read(start, count);
    for (; index < end && rows_[index] < start + count; ++index) {
      const std::span row = std::span(piece).subspan((rows_[index] - start) * width(), width());
      if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) {
        throw InputError(fmt::format(
            "row {} of {} is not finite: it has a NaN or an infinity. Remove it, and its line of the table.",
            rows_[index], path().string()));
      }
      share.values.insert(share.values.end(), row.begin(), row.end());
      share.indices.push_back(index);
    }
  }
  return share;
} catch (const std::system_error& error) {
  refuse_unreadable(path(), error);
}

DatasetPtr FeatureFile::labelled_rows() const {
  std::vector<int64_t> rows;
  for (int64_t index = 0; index < size(); ++index) {
    if (labels_[index] >= 0) rows.push_back(rows_[index]);
  }
  return std::make_shared<FeatureFile>(whole_, std::move(rows), classes_);
}

void FeatureFile::require_classes(size_t count) const {
  if (whole_->table.labels.empty()) throw InputError(whole_->table.why_no_labels);
  std::set<int> present(labels_.begin(), labels_.end());
  present.erase(-1);
  if (present.size() >= count) return;
  throw InputError(fmt::format("{} names {}. Give each row's class in a column `label`.", paths_beside(path()).string(),
                               count > 1 ? "fewer than two classes" : "no class"));
}

bool names_feature_file(const fs::path& path) {
  std::error_code absent;
  return path.extension() == ".npy" && !fs::is_directory(path, absent);
}

Splits open_feature_files(const fs::path& data, const fs::path& val, const DataOptions& options) {
  if (!names_feature_file(data)) {
    throw InputError("--val names stored features, so --data must too. Write them with `tacit embed`.");
  }
  if (!val.empty() && !names_feature_file(val)) {
    throw InputError("--data names stored features, so --val must too. Write them with `tacit embed`.");
  }
  const auto known = std::make_shared<const FeatureFile::Whole>(data, options);
  const auto asked = val.empty() ? known : std::make_shared<const FeatureFile::Whole>(val, options);
  std::array rows = known->rows_by_split();
  Splits splits{.notes = known->table.notes};
  std::set<std::string> names(known->table.labels.begin(), known->table.labels.end());
  if (!val.empty()) {
    const std::array own = asked->rows_by_split();
    rows[1] = own[1].empty() ? own[0] : own[1];
    std::ranges::copy(asked->table.notes, std::back_inserter(splits.notes));
    names.insert(asked->table.labels.begin(), asked->table.labels.end());
  }
  names.erase("");
  const auto set_of = [&](const auto& whole, std::vector<int64_t>& part) -> DatasetPtr {
    if (part.empty()) return nullptr;
    return std::make_shared<FeatureFile>(whole, std::move(part), std::vector(names.begin(), names.end()));
  };
  splits.train = set_of(known, rows[0]);
  splits.val = set_of(asked, rows[1]);
  splits.rest = set_of(known, rows[2]);
  return splits;
}

Splits open_labelled_feature_files(const fs::path& data, const fs::path& val, const DataOptions& options) {
  Splits splits = open_feature_files(data, val, options);
  as_feature_file(splits.train)->require_classes(2);
  if (!val.empty()) as_feature_file(splits.val)->require_classes(1);
  if (splits.rest) splits.notes.push_back(fmt::format("left out {} row(s) of other splits", splits.rest->size()));
  splits.rest = nullptr;
  return splits;
}

}  // namespace tacit
