// The checksums that publishers give for their files, in lower-case hexadecimal. They throw std::system_error.
#pragma once

#include <filesystem>
#include <string>

namespace tacit {

std::string sha256_of_file(const std::filesystem::path& path);
std::string sha1_of_file(const std::filesystem::path& path);
// git's name for the file's contents: the SHA-1 of "blob SIZE", a zero byte, and those.
std::string git_sha1_of_file(const std::filesystem::path& path);

}  // namespace tacit
