// What an audit learns from the pixels themselves.
#pragma once

#include <memory>

#include "curate/sketch.h"
#include "data/dataset.h"
#include "run/observer.h"

namespace tacit {

struct Look {
  Sketch sketch;
  ImageSize size;
  int64_t bytes;  // Of its file.
  bool blank;     // Of one colour, but for noise.
  bool plain;     // Much of it is one level, as a page, an icon or a product on white is.
};

// By row.
class Looks {
 public:
  // Reads each row's image.
  Looks(DatasetPtr images, std::vector<int64_t> indices, PixelFormat pixels, int threads, Observer& observer);

  // Null for an image that cannot be read, as when features came without their files.
  const Look* operator[](int64_t row) const { return looks_[row].get(); }
  bool is_blank(int64_t row) const { return looks_[row] && looks_[row]->blank; }
  std::string name(int64_t row) const { return images_->name(indices_[row]); }

  // For two images whose sketches agree as they lie: whether their details do too, as those of two filled-in forms do
  // not. It reads both again. Threads may call it at once.
  bool details_agree(int64_t a, int64_t b) const;

 private:
  DatasetPtr images_;
  std::vector<int64_t> indices_;
  PixelFormat pixels_;
  std::vector<std::unique_ptr<const Look>> looks_;
};

}  // namespace tacit
