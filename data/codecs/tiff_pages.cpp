#include "data/codecs/tiff_pages.h"

#include <fmt/core.h>

#include <utility>

#include "data/codecs/tiff_stack.h"

namespace tacit::formats {
namespace {

// Thumbnails, overviews and masks that may lie before a page.
constexpr int most_copies = 64;

bool is_copy_or_mask(const TiffFile& file) {
  return (file.field<uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0;
}

enum class NextPage { found, none, damaged };

NextPage go_to_next_page(TiffFile& file) {
  for (int copies = 0; copies <= most_copies && !file.is_last(); ++copies) {
    if (!file.go_to_next()) return NextPage::damaged;
    if (!is_copy_or_mask(file)) return NextPage::found;
  }
  return NextPage::none;
}

// The bytes of the current page if it is the only directory, and more pixels follow its own. Otherwise 0: a page that
// was split off a stack keeps the stack's description.
uint64_t contiguous_page_bytes(const TiffFile& file, const TiffPage& page) {
  constexpr uint64_t padding = 16;
  if (!file.is_last() || file.compressed() || TIFFIsTiled(file.get()) != 0) return 0;
  const uint64_t start = TIFFGetStrileOffset(file.get(), 0), size = file.bytes().size();
  const uint64_t row_bytes = page.bytes_of(page.width);
  if (start < file.directory() || start > size || row_bytes > size || page.height > size) return 0;
  return start + row_bytes * page.height + padding < size ? row_bytes * page.height : 0;
}

// The current page and those like it that follow, up to `most`.
std::vector<TiffPlace> equal_pages(TiffFile& file, int64_t most, bool expect_more) {
  const TiffPage first = file.page();
  std::vector<TiffPlace> places{{file.directory()}};
  while (std::ssize(places) < most) {
    const NextPage next = go_to_next_page(file);
    if (next == NextPage::damaged) {
      if (expect_more || places.size() > 1) file.fail();
      file.open(file.bytes());  // Some writers leave a lone page's link to the next unset.
    }
    if (next != NextPage::found || file.page() != first) break;
    places.push_back({file.directory()});
  }
  return places;
}

}  // namespace

void go_to_full_image(TiffFile& file) {
  if (!is_copy_or_mask(file)) return;
  uint16_t count = 0;
  const uint64_t* offsets = nullptr;
  TIFFGetField(file.get(), TIFFTAG_SUBIFD, &count, &offsets);
  const std::vector<uint64_t> children(offsets, offsets + std::min<int>(count, most_copies));
  const bool from_camera = !file.text(TIFFTAG_MAKE).empty();
  const NextPage next = go_to_next_page(file);
  if (next == NextPage::found) return;
  if (next == NextPage::damaged) file.fail();
  for (const uint64_t child : children) {
    file.go_to({child});
    if (!is_copy_or_mask(file)) return;
  }
  if (from_camera) throw BadImage("only its thumbnail can be read, so it may be a camera's raw file");
  file.open(file.bytes());  // An overview that was saved alone.
}

TiffPages find_pages(TiffFile& file) {
  const TiffPage first = file.page();
  TiffPages pages{{{file.directory()}}};
  if (first.samples != 1 || first.bits == 1) return pages;
  const TiffStack stack = described_stack(file.text(TIFFTAG_IMAGEDESCRIPTION), first.height, first.width);
  // A microscope's channels may each have a palette, which only tints them for display.
  if (!first.grey() && !(first.photometric == PHOTOMETRIC_PALETTE && stack.channels)) return pages;

  const bool described = !stack.pages.empty();
  const int64_t needed = described ? std::ranges::max(stack.pages) + 1 : max_bands + 1;
  const uint64_t page_bytes = described && stack.contiguous ? contiguous_page_bytes(file, first) : 0;
  if (page_bytes > 0) {
    if (page_bytes > file.bytes().size() / needed) throw BadImage(truncated);
    pages = {{}, stack.rows};
    for (const int64_t page : stack.pages) pages.places.push_back({file.directory(), page * page_bytes});
  } else {
    pages.places = equal_pages(file, std::min(needed, max_tiff_pages), described && needed > 1);
    if (described && std::ssize(pages.places) == needed) {
      const std::vector<TiffPlace> all = std::exchange(pages, {{}, stack.rows}).places;
      for (const int64_t page : stack.pages) pages.places.push_back(all[page]);
    }
  }
  if (std::ssize(pages.places) > (pages.rows ? max_tiff_pages : max_bands)) {
    throw BadImage(fmt::format("it has more than {0} pages, and an image may have at most {0} bands", max_bands));
  }
  return pages;
}

}  // namespace tacit::formats
