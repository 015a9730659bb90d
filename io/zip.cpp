#include "io/zip.h"

#include <fmt/core.h>
#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <system_error>

#include "io/stored_array.h"

namespace tacit {
namespace {

// minizip-ng would guess at the entries of an archive that has lost its last record.
bool has_end_record(const std::filesystem::path& path) {
  constexpr std::streamoff record_and_longest_comment = 22 + 65535;
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  file.seekg(std::max<std::streamoff>(file.tellg() - record_and_longest_comment, 0));
  return std::string(std::istreambuf_iterator<char>(file), {}).find("PK\5\6") != std::string::npos;
}

}  // namespace

ZipFile::ZipFile(const std::filesystem::path& path) : path_(path), archive_(unzOpen64(path.c_str()), unzClose) {
  if (!archive_ || !has_end_record(path)) refuse_damaged(path_, "it is cut short, as its zip directory is missing");
  archive_bytes_ = std::filesystem::file_size(path);
  allowance_ = 100 * archive_bytes_ + (256 << 20);

  for (int status = unzGoToFirstFile(archive_.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive_.get())) {
    std::array<char, 1024> name{};
    unz_file_info64 info{};
    unz64_file_pos position{};
    if (status != UNZ_OK ||
        unzGetCurrentFileInfo64(archive_.get(), &info, name.data(), name.size() - 1, nullptr, 0, nullptr, 0) !=
            UNZ_OK ||
        unzGetFilePos64(archive_.get(), &position) != UNZ_OK) {
      refuse_damaged(path_, "its zip directory is malformed");
    }
    entries_[names_.emplace_back(name.data())] = {static_cast<uint64_t>(position.pos_in_zip_directory),
                                                  position.num_of_file, info.uncompressed_size, info.crc};
  }
}

std::string ZipFile::read(const std::string& name) {
  const auto refuse = [&](std::string_view fault) {
    refuse_damaged(path_, fmt::format("its entry {} {}", printable(name), fault));
  };
  if (!contains(name)) refuse("is missing");
  const Entry& entry = entries_.at(name);
  if (entry.size > allowance_) refuse("claims far more bytes than the file holds");
  allowance_ -= entry.size;
  using Offset = decltype(unz64_file_pos::pos_in_zip_directory);  // Signed in minizip-ng.
  const unz64_file_pos position{static_cast<Offset>(entry.directory_offset), entry.number};
  if (unzGoToFilePos64(archive_.get(), &position) != UNZ_OK || unzOpenCurrentFile(archive_.get()) != UNZ_OK) {
    refuse("cannot be opened");
  }

  std::string bytes;  // It grows with what is there, and not to what is claimed.
  bytes.reserve(std::min(entry.size, archive_bytes_));
  while (bytes.size() < entry.size) {
    const size_t done = bytes.size(), piece = std::min<size_t>(entry.size - done, 1 << 20);
    bytes.resize(done + piece);
    if (unzReadCurrentFile(archive_.get(), &bytes[done], piece) != static_cast<int>(piece)) refuse("is cut short");
  }
  // torch.save can be told to leave the checksums 0.
  if (unzCloseCurrentFile(archive_.get()) != UNZ_OK && entry.checksum != 0) refuse("does not match its checksum");
  return bytes;
}

void write_zip(const std::filesystem::path& path, const std::map<std::string, std::string>& entries) {
  zipFile archive = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  const auto add = [&](const auto& entry) {
    const auto& [name, bytes] = entry;
    return zipOpenNewFileInZip(archive, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr, Z_DEFLATED,
                               Z_BEST_SPEED) == ZIP_OK &&
           zipWriteInFileInZip(archive, bytes.data(), bytes.size()) == ZIP_OK && zipCloseFileInZip(archive) == ZIP_OK;
  };
  const bool added = archive != nullptr && std::ranges::all_of(entries, add);
  if (zipClose(archive, nullptr) != ZIP_OK || !added) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  }
}

}  // namespace tacit
