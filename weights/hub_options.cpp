#include "weights/hub_options.h"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "engine/error.h"
#include "io/environment.h"
#include "io/input_file.h"
#include "io/text.h"

namespace tacit {
namespace {

bool is_switched_on(std::initializer_list<const char*> variables) {
  return sources::is_one_of(first_variable(variables), {"1", "on", "yes", "true"});
}

int timeout_in(const char* variable, int fallback) {
  constexpr int64_t longest = 30000;  // libcurl takes no more than about this.
  const int64_t seconds = std::strtoll(first_variable({variable}).c_str(), nullptr, 10);
  return seconds > 0 ? static_cast<int>(std::min(seconds, longest)) : fallback;
}

std::string home_folder() {
  if (std::string home = first_variable({"HOME"}); !home.empty()) return home;
  std::array<char, 4096> texts{};
  passwd entry{}, *found = nullptr;
  getpwuid_r(getuid(), &entry, texts.data(), texts.size(), &found);
  return found != nullptr ? found->pw_dir : "~";
}

// With ~, $NAME and ${NAME} filled in, as the files of containers and job schedulers leave them.
std::string expanded_path(std::string path) {
  constexpr std::string_view in_a_name = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, home_folder());
  for (size_t at = 0; (at = path.find('$', at)) != path.npos;) {
    const bool braced = path[at + 1] == '{';
    const size_t begin = at + (braced ? 2 : 1), end = std::min(path.find_first_not_of(in_a_name, begin), path.size());
    const char* value = std::getenv(path.substr(begin, end - begin).c_str());
    const bool known = value != nullptr && (!braced || path[end] == '}');
    if (known) path.replace(at, end + (braced ? 1 : 0) - at, value);
    at += known ? std::string_view(value).size() : 1;
  }
  return path;
}

std::string hub_home() {
  return first_variable({"HF_HOME"}, first_variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
}

}  // namespace

HubOptions HubOptions::from_environment() {
  HubOptions options;
  options.endpoint = first_variable({"HF_ENDPOINT"}, "https://huggingface.co");
  options.endpoint.erase(options.endpoint.find_last_not_of('/') + 1);
  options.cache = expanded_path(first_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() + "/hub"));
  options.offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  options.symlinks = !is_switched_on({"HF_HUB_DISABLE_SYMLINKS"});
  options.lookup_seconds = timeout_in("HF_HUB_ETAG_TIMEOUT", options.lookup_seconds);
  options.download_seconds = timeout_in("HF_HUB_DOWNLOAD_TIMEOUT", options.download_seconds);
  return options;
}

std::string hub_token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token(sources::trim(first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}))), source = "HF_TOKEN";
  if (token.empty()) {
    source = expanded_path(first_variable({"HF_TOKEN_PATH"}, hub_home() + "/token"));
    // Under a shared HF_HOME it may be another user's, and most models need none.
    if (access(source.c_str(), R_OK) != 0) return "";
    token = sources::trim(read_text_within(source, most_settings_bytes));
  }
  if (std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; })) {
    throw InputError(fmt::format("{} holds blanks or other characters that no token has. Set it again.", source));
  }
  return token;
}

}  // namespace tacit
