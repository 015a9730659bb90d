#include "io/digest.h"

#include <sha1.h>
#include <sha2.h>

#include <array>
#include <vector>

#include "io/input_file.h"

namespace tacit {
namespace {

template <class Context>
std::string file_digest(const std::filesystem::path& path, std::string_view prefix, void (*start)(Context*),
                        void (*add)(Context*, const uint8_t*, size_t), char* (*finish)(Context*, char*)) {
  Context context;
  start(&context);
  add(&context, reinterpret_cast<const uint8_t*>(prefix.data()), prefix.size());
  const InputFile file(path.c_str());
  std::vector<uint8_t> buffer(1 << 20);
  for (int64_t offset = 0;;) {
    const std::span<uint8_t> piece = file.read(offset, buffer);
    if (piece.empty()) break;
    add(&context, piece.data(), piece.size());
    offset += std::ssize(piece);
  }
  std::array<char, SHA256_DIGEST_STRING_LENGTH> text{};
  return finish(&context, text.data());
}

}  // namespace

std::string sha256_of_file(const std::filesystem::path& path) {
  return file_digest(path, "", SHA256Init, SHA256Update, SHA256End);
}

std::string sha1_of_file(const std::filesystem::path& path) {
  return file_digest(path, "", SHA1Init, SHA1Update, SHA1End);
}

std::string git_sha1_of_file(const std::filesystem::path& path) {
  const std::string header = "blob " + std::to_string(std::filesystem::file_size(path)) + '\0';
  return file_digest(path, header, SHA1Init, SHA1Update, SHA1End);
}

}  // namespace tacit
