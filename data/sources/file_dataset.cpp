// A data set whose images are files, or members of archives, read when they are needed.
#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <ctime>
#include <mutex>
#include <numeric>
#include <optional>
#include <system_error>
#include <unordered_map>

#include "data/codecs/formats.h"
#include "data/decoder.h"
#include "data/parallel.h"
#include "data/sources/names.h"
#include "data/sources/reid.h"
#include "engine/error.h"
#include "engine/random.h"
#include "io/hash.h"
#include "io/input_file.h"
#include "io/text.h"
#include "io/zip.h"

namespace tacit::sources {
namespace {

// The first of the items whose kind is the most common.
StoredBands most_common(const std::vector<StoredBands>& sample, const auto& kind_of) {
  return std::ranges::max(
      sample, {}, [&](const StoredBands& bands) { return std::ranges::count(sample, kind_of(bands), kind_of); });
}

BandCensus census_of(std::vector<StoredBands> sample) {
  // Grey pictures lie among colour ones, and stand in for them.
  const bool any_rgb =
      std::ranges::any_of(sample, [](const StoredBands& bands) { return bands.count == 3 && bands.rgb; });
  for (StoredBands& bands : sample) {
    if (any_rgb && bands.count == 1) bands = {.type = bands.type};
  }
  BandCensus census{most_common(sample, [](const StoredBands& bands) { return std::pair(bands.count, bands.rgb); })};
  const size_t images = sample.size();
  std::erase_if(sample, [](const StoredBands& bands) { return !bands.deep(); });
  census.any_deep = !sample.empty();
  const auto type_of = [](const StoredBands& bands) { return bands.type; };
  census.usual.type = 2 * sample.size() > images ? most_common(sample, type_of).type : SampleType::u8;
  return census;
}

const char* path_in(ReusedBuffer& buffer, const Listing& listing, const Entry& entry) {
  auto* path = reinterpret_cast<char*>(buffer.reserve(listing.folder.size() + entry.path.size() + 1));
  *std::ranges::copy(entry.path, std::ranges::copy(listing.folder_of(entry), path).out).out = '\0';
  return path;
}

class FileDataset final : public Dataset {
 public:
  FileDataset(Listing listing, std::vector<std::string> classes, double max_megapixels, DatasetPtr queries)
      : listing_(std::move(listing)),
        classes_(std::move(classes)),
        max_megapixels_(max_megapixels),
        queries_(std::move(queries)) {
    std::unordered_map<std::string_view, int> class_index{{"", -1}};
    for (int i = 0; i < std::ssize(classes_); ++i) class_index[classes_[i]] = i;
    labels_.reserve(listing_.entries.size());
    for (const Entry& entry : listing_.entries) labels_.push_back(class_index.at(entry.label));

    // A class counts by its place among those of this split, so that the other split has no bearing.
    // One that is part of the file's name counts there.
    std::vector<int> present(classes_.size() + 1);
    for (const int label : labels_) present[label + 1] = label >= 0 && !listing_.labelled_by_name ? 1 : 0;
    std::partial_sum(present.begin(), present.end(), present.begin());
    for (int64_t i = 0; i < size(); ++i) {
      fingerprint_ =
          hash_text(file_name(listing_.entries[i].path), mix_bits(fingerprint_ + present[labels_[i] + 1] - 1));
    }
    survey();
  }

  int64_t size() const override { return std::ssize(labels_); }
  int label(int64_t index) const override { return labels_[index]; }
  const std::vector<std::string>& classes() const override { return classes_; }
  ImageSize typical_size() const override { return typical_size_; }
  BandCensus band_census() const override { return band_census_; }
  uint64_t fingerprint() const override { return fingerprint_; }
  bool decoded() const override { return false; }

  uint64_t digest() const override {
    std::call_once(digested_, [&] { digest_ = take_digest() + (queries_ ? mix_bits(queries_->digest()) : 0); });
    return digest_;
  }

  std::string name(int64_t index) const override { return listing_.name_of(listing_.entries[index]); }

  IdentityRecord identity_of(int64_t index) const override {
    const Entry& entry = listing_.entries[index];
    if (!listing_.labelled_by_folder) {
      return {entry.label.substr(0, entry.label.size() - entry.camera_bytes), entry.camera,
              entry.line > 0 ? listing_.source : std::string_view(), entry.line};
    }
    if (entry.camera != no_camera && entry.label.empty()) return {};  // Junk.
    std::string_view folder = folder_part(entry.path);
    for (int i = 0; i < listing_.root_folders; ++i) folder.remove_prefix(folder.find('/') + 1);
    folder.remove_suffix(folder.empty() ? 0 : 1);
    return {folder, entry.camera};
  }

  StoredImage read(int64_t index, ReusedBuffer& buffer) const override {
    return read_entry(listing_, listing_.entries[index], max_megapixels_, buffer);
  }

  // A file's ctime moves with every write, and no program can set it back. But its clock may tick only every two
  // seconds, so a new file could change again unseen, and some file systems keep no times at all.
  std::string stamp(int64_t index) const override {
    constexpr time_t coarsest_tick = 2, year_2000 = 946684800;
    const Entry& entry = listing_.entries[index];
    const std::string path = entry.shard < 0 ? name(index) : listing_.shards[entry.shard].path;
    const time_t now = std::time(nullptr);
    struct stat file {};
    if (stat(path.c_str(), &file) != 0) return {};
    if (const time_t changed = file.st_ctim.tv_sec; changed < year_2000 || changed >= now - coarsest_tick) return {};
    return fmt::format("{} {} {}.{} {}.{} {}+{} {} {} {}", file.st_ino, file.st_size, file.st_mtim.tv_sec,
                       file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec, entry.offset, entry.bytes,
                       max_megapixels_, path.starts_with('/') ? "" : working_folder_.native(), path);
  }

  const DatasetPtr& queries() const { return queries_; }

 private:
  // Times are left out, as a copy has others. Small sets are read whole.
  uint64_t take_digest() const {
    constexpr int64_t most_files_read = 4096, most_bytes_read = 256 << 20;
    constexpr int threads = 8;  // They mostly wait, for a disk or a file server.
    std::vector<uint64_t> marks(size());
    visit_in_parallel<ReusedBuffer>(size(), threads, [&](ReusedBuffer& buffer, int64_t index) {
      const Entry& entry = listing_.entries[index];
      struct stat status {};
      marks[index] = entry.shard >= 0                                       ? entry.bytes
                     : stat(path_in(buffer, listing_, entry), &status) == 0 ? status.st_size
                                                                            : 0;
      return true;
    });
    const auto bytes = static_cast<int64_t>(std::reduce(marks.begin(), marks.end()));
    const int64_t stride = 1 + std::max((size() - 1) / most_files_read, bytes / most_bytes_read);
    visit_in_parallel<ReusedBuffer>((size() - 1) / stride + 1, threads, [&](ReusedBuffer& buffer, int64_t place) {
      try {
        marks[place * stride] = hash_bytes(read(place * stride, buffer).bytes, 0);
      } catch (const BadImage&) {
        return true;  // Its size stands for it.
      }
      return true;
    });
    return hash_bytes({reinterpret_cast<const uint8_t*>(marks.data()), marks.size() * sizeof(uint64_t)}, fingerprint_);
  }

  // Reads an evenly spread sample, and further samples only while no image has been found that decodes.
  void survey() {
    constexpr int64_t sample = 33;
    const int64_t stride = (size() + sample - 1) / sample;
    Decoder decoder;
    ReusedBuffer buffer;
    std::vector<int> heights, widths;
    std::vector<StoredBands> bands;
    std::optional<std::string> first_failure;
    for (int64_t start = 0; start < stride && heights.empty(); ++start) {
      for (int64_t index = start; index < size(); index += stride) {
        try {
          const StoredImage image = read(index, buffer);
          // Checkpoints hold the fingerprint, so it must not depend on what this release or its limits can decode.
          const auto tail = image.bytes.last(std::min<size_t>(image.bytes.size(), 4096));
          if (start == 0) fingerprint_ = hash_bytes(tail, fingerprint_ + image.bytes.size());
          const ImageSize size = decoder.open(image);
          if (heights.empty()) decoder.verify();
          bands.push_back(decoder.bands());
          heights.push_back(size.height);
          widths.push_back(size.width);
        } catch (const BadImage& error) {
          if (!first_failure) first_failure = fmt::format("{}: {}", name(index), error.what());
        }
      }
    }
    if (heights.empty()) {
      throw InputError(fmt::format("none of the {} image(s) in {} can be read. The first is {}.", size(),
                                   listing_.source, first_failure.value_or("")));
    }
    std::ranges::sort(heights);
    std::ranges::sort(widths);
    typical_size_ = {heights[heights.size() / 2], widths[widths.size() / 2]};
    band_census_ = census_of(std::move(bands));
  }

  Listing listing_;
  std::vector<std::string> classes_;
  double max_megapixels_;
  DatasetPtr queries_;
  std::error_code no_working_folder_;
  std::filesystem::path working_folder_ = std::filesystem::current_path(no_working_folder_);
  std::vector<int> labels_;
  ImageSize typical_size_;
  BandCensus band_census_;
  uint64_t fingerprint_ = 0;  // Of every file's name and class, and of the sampled files' sizes and last bytes.
  mutable std::once_flag digested_;
  mutable uint64_t digest_ = 0;
};

}  // namespace

StoredImage read_entry(const Listing& listing, const Entry& entry, double max_megapixels, ReusedBuffer& buffer) try {
  constexpr size_t large_file_bytes = 16 << 20;  // Perhaps a video: look before reading it all.
  const Shard* shard = entry.shard < 0 ? nullptr : &listing.shards[entry.shard];
  const InputFile file(shard != nullptr ? shard->path.c_str() : path_in(buffer, listing, entry));
  const auto read = [&](std::span<uint8_t> out) {
    return shard != nullptr ? shard->read(file, entry.offset, out) : file.read(0, out);
  };
  const size_t bytes = shard != nullptr ? entry.bytes : file.size();
  if (bytes > large_file_bytes) {
    std::array<uint8_t, formats::signature_bytes> start{};
    formats::require_supported(read(start));
  }
  return {read({buffer.reserve(bytes), bytes}), {}, max_megapixels};
} catch (const BadZipEntry& fault) {
  throw BadImage(fmt::format("it {}", fault.what()));
} catch (const std::system_error& error) {
  // A want of descriptors or memory is not the file's fault, and to replace it would change the run.
  if (const int code = error.code().value(); code == EMFILE || code == ENFILE || code == ENOMEM) throw;
  throw BadImage(fmt::format("the file cannot be read ({})", error.code().message()));
}

DatasetPtr make_file_dataset(Listing listing, std::vector<std::string> classes, double max_megapixels) {
  const auto asks = [](const Entry& entry) { return entry.split == Split::query; };
  Listing asked = listing.without_entries();
  std::ranges::copy_if(listing.entries, std::back_inserter(asked.entries), asks);
  std::erase_if(listing.entries, asks);
  DatasetPtr queries;
  if (!asked.entries.empty())
    queries = std::make_shared<FileDataset>(std::move(asked), classes, max_megapixels, nullptr);
  return std::make_shared<FileDataset>(std::move(listing), std::move(classes), max_megapixels, std::move(queries));
}

}  // namespace tacit::sources

namespace tacit {

DatasetPtr queries_of(const Dataset& gallery) {
  const auto* files = dynamic_cast<const sources::FileDataset*>(&gallery);
  return files != nullptr ? files->queries() : nullptr;
}

}  // namespace tacit
