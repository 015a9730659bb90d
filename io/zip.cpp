#include "io/zip.h"

#include <fmt/core.h>
#include <minizip/zip.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <system_error>

#include "engine/error.h"
#include "io/stored_array.h"

namespace tacit {
namespace {

constexpr uint16_t zip_stored = 0;

// Says whether the `packed` bytes at `offset` held enough to fill `out`.
bool inflate_from(const InputFile& file, int64_t offset, int64_t packed, std::span<uint8_t> out) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> owner(&stream, inflateEnd);
  std::array<uint8_t, 64 << 10> piece;
  for (int status = Z_OK; status == Z_OK && !out.empty();) {
    if (stream.avail_in == 0) {
      stream.next_in = piece.data();
      stream.avail_in = file.read(offset, std::span(piece).first(std::min(packed, std::ssize(piece)))).size();
      offset += stream.avail_in;
      packed -= stream.avail_in;
    }
    stream.next_out = out.data();
    stream.avail_out = std::min<size_t>(out.size(), 1 << 30);
    status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    out = out.subspan(stream.next_out - out.data());
  }
  return out.empty();
}

}  // namespace

std::string ZipExtent::obstacle() const {
  constexpr int64_t deflates_best_ratio = 1032;
  if (encrypted) return "is encrypted";
  if (method != zip_stored && method != Z_DEFLATED) {
    const std::map<int, std::string_view> names{{9, "Deflate64"}, {12, "bzip2"}, {14, "LZMA"}, {93, "Zstandard"}};
    return fmt::format("is compressed with {}", names.contains(method) ? names.at(method) : "an unusual method");
  }
  const bool fits = size / (method == zip_stored ? 1 : deflates_best_ratio) <= packed_size;
  return fits ? "" : "claims far more bytes than the file holds";
}

void unzip(const InputFile& file, const ZipExtent& extent, std::span<uint8_t> out) {
  if (const std::string obstacle = extent.obstacle(); !obstacle.empty()) throw BadZipEntry(obstacle);
  std::array<uint8_t, 30> header{};
  file.read(extent.header_offset, header);
  if (!std::ranges::equal(std::span(header).first(4), std::string_view("PK\3\4"))) {
    throw BadZipEntry("is not where the zip directory says");
  }
  const int name_and_extra = header[26] + header[28] + 256 * (header[27] + header[29]);
  const int64_t offset = extent.header_offset + std::ssize(header) + name_and_extra;
  const bool filled = extent.method == zip_stored ? file.read(offset, out).size() == out.size()
                                                  : inflate_from(file, offset, extent.packed_size, out);
  if (!filled) throw BadZipEntry("is cut short or garbled");
  // torch.save can be told to leave the checksums 0.
  if (std::ssize(out) == extent.size && extent.checksum != 0 && crc32_z(0, out.data(), out.size()) != extent.checksum) {
    throw BadZipEntry("does not match its checksum");
  }
}

ZipFile::ZipFile(const std::filesystem::path& path) try
    : path_(path), file_(path.c_str()), allowance_(100 * file_.size() + (256 << 20)) {
  for (ZipEntry& entry : read_zip_directory(path_, file_)) {
    extents_[names_.emplace_back(std::move(entry.name))] = entry.extent;
  }
} catch (const std::system_error& error) {
  throw InputError(fmt::format("cannot read {}: {}", path.string(), error.code().message()));
}

std::string ZipFile::read(const std::string& name) try {
  if (!contains(name)) throw BadZipEntry("is missing");
  const ZipExtent& extent = extents_.at(name);
  if (const std::string obstacle = extent.obstacle(); !obstacle.empty()) throw BadZipEntry(obstacle);
  if (extent.size > allowance_) throw BadZipEntry("claims far more bytes than the file holds");
  allowance_ -= extent.size;
  std::string bytes(extent.size, '\0');
  unzip(file_, extent, {reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()});
  return bytes;
} catch (const BadZipEntry& fault) {
  refuse_damaged(path_, fmt::format("its entry {} {}", printable(name), fault.what()));
} catch (const std::system_error& error) {
  throw InputError(fmt::format("cannot read {}: {}", path_, error.code().message()));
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
