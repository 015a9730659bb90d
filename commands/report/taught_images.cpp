#include "commands/report/taught_images.h"

#include <optional>
#include <utility>

namespace tacit {
namespace {

std::string last_component(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::optional<size_t> hash_of_contents(const Dataset& images, int64_t index) try {
  ReusedBuffer buffer;
  const std::span<const uint8_t> bytes = images.read(index, buffer).bytes;
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
} catch (const BadImage&) {
  return std::nullopt;
}

}  // namespace

TaughtImages::TaughtImages(DatasetPtr labelled) : labelled_(std::move(labelled)) {
  for (int64_t i = 0; labelled_ && i < labelled_->size(); ++i) {
    by_file_name_[last_component(*paths_.insert(labelled_->name(i)).first)].unread.push_back(i);
  }
}

bool TaughtImages::include(const Dataset& images, int64_t index) {
  const std::string path = images.name(index);
  if (paths_.contains(path)) return true;
  const auto found = by_file_name_.find(last_component(path));
  if (found == by_file_name_.end()) return false;
  auto& [unread, contents] = found->second;
  for (const int64_t other : std::exchange(unread, {})) {
    if (const auto hash = hash_of_contents(*labelled_, other)) contents.insert(*hash);
  }
  const auto hash = hash_of_contents(images, index);
  return hash && contents.contains(*hash);
}

}  // namespace tacit
