#include "io/inert_text.h"

#include <fmt/core.h>

namespace tacit {
namespace {

// The bytes of the control character that UTF-8 `text` starts with, or 0.
size_t control_bytes(std::string_view text) {
  const auto within = [&](std::string_view first, std::string_view last) {
    const std::string_view start = text.substr(0, first.size());
    return start.size() == first.size() && start >= first && start <= last;
  };
  if (static_cast<unsigned char>(text[0]) < ' ' || text[0] == '\x7f') return 1;
  if (within("\xc2\x80", "\xc2\x9f")) return 2;
  // NOLINTNEXTLINE(misc-misleading-bidirectional): U+202A to U+202E, and U+2066 to U+2069.
  return within("\xe2\x80\xaa", "\xe2\x80\xae") || within("\xe2\x81\xa6", "\xe2\x81\xa9") ? 3 : 0;
}

}  // namespace

std::string inert(std::string_view text, bool keep_newlines) {
  std::string shown;
  while (!text.empty()) {
    const size_t bytes = keep_newlines && text[0] == '\n' ? 0 : control_bytes(text);
    if (bytes == 0) shown += text[0];
    for (const unsigned char byte : text.substr(0, bytes)) shown += fmt::format("\\x{:02x}", byte);
    text.remove_prefix(bytes == 0 ? 1 : bytes);
  }
  return shown;
}

}  // namespace tacit
