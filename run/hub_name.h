// The names of pretrained weights on the Hugging Face hub: "hf:OWNER/REPO[@REVISION]", and short ones for DINOv2.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tacit {

// Whether it is meant as such a name, be it well formed or not. An existing path never is.
bool is_hub_name(const std::filesystem::path& weights);

// Forty hexadecimal digits, in lower case.
bool is_commit(std::string_view text);
// Whether text from a user or a server can name a file in a folder, and be part of an address, as it is.
bool is_plain_name(std::string_view text);

struct HubName {
  std::string repository;  // "OWNER/REPO"
  std::string revision;    // A branch, a tag or a commit.

  // Each part between slashes is then a plain name. Throws InputError.
  static HubName parse(const std::string& text);
  // In full, but for the revision "main".
  std::string text() const;
  bool operator==(const HubName&) const = default;
};

// A sentence, after a space, for a path that seems a mistaken short name. Otherwise it is empty.
std::string hub_name_hint(const std::filesystem::path& weights);

}  // namespace tacit
