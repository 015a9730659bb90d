// What the environment says of the hub. The variables, and their defaults, are huggingface_hub's.
#pragma once

#include <filesystem>
#include <string>

namespace tacit {

struct HubOptions {
  std::string endpoint;  // Without a slash at its end.
  std::filesystem::path cache;
  bool offline = false;
  bool symlinks = true;
  int lookup_seconds = 10, download_seconds = 10;  // Of silence.

  static HubOptions from_environment();
};

// Empty if there is none. Throws InputError, which never quotes it.
std::string hub_token();

}  // namespace tacit
