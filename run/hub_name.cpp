#include "run/hub_name.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/error.h"
#include "io/stored_array.h"
#include "io/text.h"

namespace tacit {
namespace {

constexpr std::string_view hub_prefix = "hf:", default_revision = "main";

// Each is that of a repository of facebook's.
bool is_short_name(std::string_view text) {
  for (const char* family : {"dinov2", "dinov2-with-registers"}) {
    for (const char* size : {"small", "base", "large", "giant"}) {
      if (text == fmt::format("{}-{}", family, size)) return true;
    }
  }
  return false;
}

bool are_plain_names(std::string_view path) {
  const size_t slash = path.find('/');
  return is_plain_name(path.substr(0, slash)) && (slash == path.npos || are_plain_names(path.substr(slash + 1)));
}

bool is_taken(const std::filesystem::path& path) {
  std::error_code absent;
  return std::filesystem::exists(std::filesystem::symlink_status(path, absent));
}

}  // namespace

bool is_hub_name(const std::filesystem::path& weights) {
  const std::string_view text = weights.native();
  return (text.starts_with(hub_prefix) || is_short_name(text.substr(0, text.find('@')))) && !is_taken(weights);
}

bool is_commit(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool is_plain_name(std::string_view text) {
  constexpr size_t longest = 96;  // As the hub's own names are.
  constexpr std::string_view allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-+";
  return !text.empty() && text.size() <= longest && text[0] != '.' && text.find_first_not_of(allowed) == text.npos;
}

HubName HubName::parse(const std::string& text) {
  constexpr size_t longest_revision = 255;
  const size_t at = text.find('@');
  const std::string model = text.substr(0, at);
  const std::string owned = model.starts_with(hub_prefix) ? model.substr(hub_prefix.size()) : "";
  HubName name{is_short_name(model) ? "facebook/" + model : owned,
               at == text.npos ? std::string(default_revision) : text.substr(at + 1)};
  // The cache writes the slash as "--".
  if (std::ranges::count(name.repository, '/') != 1 || !are_plain_names(name.repository) ||
      name.repository.find("--") != text.npos || name.revision.size() > longest_revision ||
      !are_plain_names(name.revision)) {
    throw InputError(
        fmt::format("\"{}\" is not a model's name. Write hf:OWNER/REPO or hf:OWNER/REPO@REVISION, as in "
                    "hf:timm/resnet50.a1_in1k.",
                    printable(text)));
  }
  return name;
}

std::string HubName::text() const {
  return fmt::format("{}{}{}", hub_prefix, repository, revision == default_revision ? "" : "@" + revision);
}

std::string hub_name_hint(const std::filesystem::path& weights) {
  const std::string name = sources::lowercase(weights.filename().native());
  if (!name.starts_with("dinov2") || weights.has_extension() || is_taken(weights)) return "";
  return " To download weights, name dinov2-small, -base, -large or -giant, dinov2-with-registers-small and so on, "
         "or hf:OWNER/REPO.";
}

}  // namespace tacit
