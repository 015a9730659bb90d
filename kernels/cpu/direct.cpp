// Convolution as one matrix product, in all three passes. A row of the product is a pixel, and is read in place through
// a table of addresses, one for each tap of the window. Bound by the multipliers, except in the narrowest layers.
#include <cstring>
#include <utility>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/grid.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/split.h"
#include "kernels/ops/image.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/direct.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.h"
#include "kernels/cpu/windows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE::direct {
namespace {

template <class T>
constexpr int64_t per_word = std::is_same_v<T, Bf16> ? 2 : 1;

// A vector of words from rows `first` and `second` of a factor, which follow one another along the sum. With fp32, a
// word holds only the first.
template <class T, class Count = Whole>
HWY_INLINE Vec words_of(const T* first, const T* second, Count n = {}) {
  if constexpr (per_word<T> == 2) return pair_up(first, second, n);
  return load(first, n);
}

// One thread's memory.
template <class T>
struct Worker {
  Word* packed;         // The weights, or the weight gradient's two factors.
  const T** addresses;  // Of a block's runs.
  T* copies;            // A stem's windows, or a pixel of dx that nobody wants.
};

// The scratch that all passes share: a run of zeros, and the same arrays for each worker.
template <class T>
class Workspace {
 public:
  struct Sizes {
    int64_t blank, packed, addresses, copies, shared;  // `shared` holds the parts of a weight gradient.
  };

  Workspace(const Split& split, const Sizes& sizes, void* memory)
      : sizes_(sizes),
        workers_(split.workers()),
        worker_bytes_(cut(nullptr).second),
        scratch_(memory),
        blank_(scratch_.take<T>(sizes.blank)),
        held_(scratch_.take<int64_t>(workers_)),
        shared_(scratch_.take<float>(sizes.shared)),
        start_(scratch_.take<std::byte>(workers_ * worker_bytes_)) {}

  size_t bytes() const { return scratch_.bytes(); }
  const T* blank() const { return blank_; }
  float* shared() const { return shared_; }
  Worker<T> worker() const { return cut(start_ + thread_index() * worker_bytes_).first; }

  void reset() const {
    std::fill_n(blank_, sizes_.blank, 0);
    std::fill_n(held_, workers_, -1);
  }

  // Whether this worker has yet to pack the slice of weights that starts at a channel.
  bool must_pack(int64_t first_channel) const {
    return std::exchange(held_[thread_index()], first_channel) != first_channel;
  }

 private:
  std::pair<Worker<T>, size_t> cut(void* memory) const {
    Scratch scratch(memory);
    const Worker<T> worker{scratch.take<Word>(sizes_.packed), scratch.take<const T*>(sizes_.addresses + lanes),
                           scratch.take<T>(sizes_.copies)};
    return {worker, scratch.bytes()};
  }

  Sizes sizes_;
  int64_t workers_;
  size_t worker_bytes_;
  Scratch scratch_;
  T* blank_;
  int64_t* held_;
  float* shared_;
  std::byte* start_;
};

template <class T>
constexpr Words words_as = per_word<T> == 2 ? Words::bf16_pairs : Words::fp32;

template <class T>
constexpr Product::Write write_as = per_word<T> == 2 ? Product::Write::set_bf16 : Product::Write::set;

// Words of weights that a worker keeps in its second-level cache.
constexpr int64_t slice_words = 96 * 1024;

// Rows in a block: more in a narrow layer, to pay for the work between products.
int64_t block_rows(int64_t depth, int64_t columns) { return depth * columns <= 8192 ? 96 : 48; }

template <class T>
class Forward {
 public:
  Forward(const op::Conv& op, void* memory)
      : op_(op),
        windows_(op.window, op.x.as<T>(), per_word<T>),
        depth_(windows_.runs() * windows_.run() / per_word<T>),
        split_(windows_.count(), block_rows(depth_, op.filters), 256, op.filters, slice_words / depth_),
        space_(split_,
               {.blank = windows_.run(),
                .packed = depth_ * split_.width,
                .addresses = split_.block * windows_.runs(),
                .copies = windows_.copy_size(std::max(split_.block, lanes))},
               memory) {}

  size_t bytes() const { return space_.bytes(); }

  void run() const {
    space_.reset();
    parallel_for(split_.items(), [&](int64_t item) { run_item(item); });
  }

 private:
  void pack_weights(int64_t first, const Worker<T>& worker) const {
    const Panels panels(depth_, split_.width);
    const int64_t elements = windows_.elements(), padded = depth_ * per_word<T>;
    for (int64_t column = 0; column < split_.width; column += lanes) {
      const T* filters = op_.w.as<T>() + (first + column) * elements;
      if (padded != elements) {  // An odd number of bf16 weights, in a stem.
        std::fill_n(worker.copies, lanes * padded, 0);
        for (int64_t i = 0; i < lanes; ++i) std::copy_n(filters + i * elements, elements, worker.copies + i * padded);
        filters = worker.copies;
      }
      transpose(reinterpret_cast<const Word*>(filters), depth_, lanes, depth_, worker.packed + panels(0, column),
                panels.width);
    }
  }

  void run_item(int64_t item) const {
    const Worker<T> worker = space_.worker();
    const int64_t first = split_.first_channel(item), filters = op_.filters;
    if (space_.must_pack(first)) pack_weights(first, worker);
    split_.for_each_block(item, [&](int64_t start, int64_t rows, bool /*first_block*/) {
      windows_.gather(start, rows, space_.blank(), worker.addresses, worker.copies);
      // Tiles write down the columns, which the CPU's own prefetcher does not follow.
      const auto next_y = clipped(op_.y.as<T>(), split_.rows * filters, (start + rows) * filters,
                                  split_.slices == 1 ? rows * filters : 0);
      multiply({.rows = rows,
                .columns = split_.width,
                .depth = windows_.run() / per_word<T>,
                .words = words_as<T>,
                .a_runs = reinterpret_cast<const Word* const*>(worker.addresses),
                .runs = windows_.runs(),
                .b = worker.packed,
                .c = op_.y.as<T>() + start * filters + first,
                .c_stride = filters,
                .write = write_as<T>,
                .prefetch = {windows_.reach(start + rows, rows), next_y}});
    });
  }

  const op::Conv& op_;
  Windows<T> windows_;
  int64_t depth_;
  Split split_;
  Workspace<T> space_;
};

// With a stride s, the pixels of dx fall into s x s phases that each meet taps of their own. A cell is s x s pixels,
// one of each phase, and a block of cells is one product for each phase.
template <class T>
class DataGradient {
 public:
  DataGradient(const op::ConvDataGrad& op, void* memory)
      : op_(op),
        w_(op.window),
        depth_(op.filters / per_word<T>),
        down_(ceil_div(w_.height, w_.stride)),
        across_(ceil_div(w_.width, w_.stride)),
        split_(w_.batch * down_ * across_, block_rows(depth_, w_.channels), 256, w_.channels,
               slice_words / (w_.size * w_.size * depth_)),
        space_(split_,
               {.blank = op.filters,
                .packed = w_.size * w_.size * depth_ * split_.width,
                .addresses = split_.block * (w_.size * w_.size + 1),
                .copies = split_.width},
               memory) {}

  size_t bytes() const { return space_.bytes(); }

  void run() const {
    space_.reset();
    parallel_for(split_.items(), [&](int64_t item) { run_item(item); });
  }

 private:
  // Along one axis: tap `first + n * stride` joins the pixel `phase` of cell c to the output `c + shift - n`.
  struct Taps {
    int64_t phase, first, count, shift;
  };

  // Calls visit(taps down, taps across, their packed weights) for each phase.
  template <class Visit>
  void for_each_phase(Word* packed, const Visit& visit) const {
    const auto taps_of = [&](int64_t phase) {
      const int64_t first = (phase + w_.pad) % w_.stride;
      return Taps{phase, first, ceil_div(w_.size - first, w_.stride), (phase + w_.pad) / w_.stride};
    };
    for (int64_t y = 0; y < w_.stride; ++y) {
      for (int64_t x = 0; x < w_.stride; ++x) {
        const Taps down = taps_of(y), across = taps_of(x);
        visit(down, across, packed);
        packed += down.count * across.count * depth_ * split_.width;
      }
    }
  }

  void pack_weights(int64_t first, const Taps& down, const Taps& across, Word* packed) const {
    const int64_t taps = down.count * across.count, filter_size = w_.size * w_.size * w_.channels;
    const int64_t panel = panel_width(split_.width);
    for (int64_t column = first; column < first + split_.width; column += panel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t i = down.first + tap / across.count * w_.stride;
        const int64_t j = across.first + tap % across.count * w_.stride;
        const T* from = op_.w.as<T>() + (i * w_.size + j) * w_.channels + column;
        for (int64_t k = 0; k < depth_; ++k, from += per_word<T> * filter_size, packed += panel) {
          for (int64_t c = 0; c < panel; c += lanes) store(words_of(from + c, from + c + filter_size), packed + c);
        }
      }
    }
  }

  void run_item(int64_t item) const {
    const Worker<T> worker = space_.worker();
    const int64_t first = split_.first_channel(item);
    if (space_.must_pack(first)) {
      for_each_phase(worker.packed,
                     [&](Taps down, Taps across, Word* packed) { pack_weights(first, down, across, packed); });
    }
    const Grid<const T> dy{op_.dy.as<T>(), w_.batch, w_.out_height, w_.out_width, op_.filters};
    const Grid<T> dx{op_.dx.as<T>() + first, w_.batch, w_.height, w_.width, w_.channels};
    const int64_t all_taps = w_.size * w_.size, lead = w_.size > 1 ? across_ : 0;
    split_.for_each_block(item, [&](int64_t start, int64_t cells, bool /*first_block*/) {
      const Cursor cell(start, down_, across_);
      const Corners sources(dy, cell, cells, 1), targets(dx, cell, cells, w_.stride);
      int64_t done = 0;  // Each phase prefetches its share of the next block.
      for_each_phase(worker.packed, [&](Taps down, Taps across, const Word* packed) {
        const int64_t taps = down.count * across.count;
        const T** addresses = worker.addresses;
        for (int64_t i = 0; i < down.count; ++i) {
          for (int64_t j = 0; j < across.count; ++j, addresses += cells) {
            sources.locate(down.shift - i, across.shift - j, space_.blank(), addresses);
          }
        }
        targets.locate(down.phase, across.phase, worker.copies, addresses);  // A cell may reach past the image.
        const int64_t next = start + cells + lead + cells * done / all_taps, count = ceil_div(cells * taps, all_taps);
        done += taps;
        const auto next_dx = clipped(op_.dx.as<T>(), dx.size(), next * w_.channels,
                                     split_.slices == 1 && w_.stride == 1 ? count * w_.channels : 0);
        multiply({.rows = cells,
                  .columns = split_.width,
                  .depth = depth_,
                  .words = words_as<T>,
                  .a_runs = reinterpret_cast<const Word* const*>(worker.addresses),
                  .runs = taps,
                  .b = packed,
                  .c_rows = reinterpret_cast<void* const*>(const_cast<T**>(addresses)),
                  .write = write_as<T>,
                  .prefetch = {clipped(dy.data, dy.size(), next * op_.filters, count * op_.filters), next_dx}});
      });
    });
  }

  const op::ConvDataGrad& op_;
  op::Window w_;
  int64_t depth_, down_, across_;
  Split split_;
  Workspace<T> space_;
};

// dw = dy' times the windows, summed over pixels. Both are packed, which pairs bf16 pixels: dy once for a block, and
// the windows a panel at a time, so that the panel is still in the first-level cache when it is multiplied.
template <class T>
class WeightGradient {
 public:
  WeightGradient(const op::ConvWeightGrad& op, void* memory)
      : op_(op),
        windows_(op.window, op.x.as<T>(), 16),
        columns_(windows_.runs() * windows_.run()),
        panel_(panel_width(columns_)),
        split_(windows_.count(), max_block / 2 * per_word<T>, 4096, op.filters, 256),
        dy_stride_(odd_lines(split_.width)),
        in_place_(split_.parts == 1 && columns_ == windows_.elements()),
        space_(split_,
               {.blank = std::max(windows_.run(), op.filters),
                .packed = split_.block * (dy_stride_ + panel_),
                .addresses = split_.block * windows_.runs(),
                .copies = windows_.copy_size(split_.block),
                .shared = in_place_ ? 0 : split_.parts * op.filters * columns_},
               memory) {}

  size_t bytes() const { return space_.bytes(); }

  void run() const {
    space_.reset();
    parallel_for(split_.items(), [&](int64_t item) { run_item(item); });
    if (in_place_) return;
    const int64_t elements = windows_.elements();
    for (int64_t row = 1; row < split_.parts * op_.filters && columns_ != elements; ++row) {  // Drops a stem's zeros.
      std::memmove(space_.shared() + row * elements, space_.shared() + row * columns_, elements * sizeof(float));
    }
    add_parts(space_.shared(), split_.parts, op_.filters * elements, op_.dw);
  }

 private:
  // Packs `rows` rows of `width` values, which start at start_of(row).
  template <class Start>
  void pack_rows(const Start& start_of, int64_t rows, int64_t width, Word* to, int64_t stride) const {
    const T* blank = space_.blank();
    for (int64_t row = 0; row < rows; row += per_word<T>, to += stride) {
      const T *first = start_of(row), *second = row + 1 < rows ? start_of(row + 1) : blank;
      for_each_vector(0, width, [=](int64_t c, auto n) { store(words_of(first + c, second + c, n), to + c); });
    }
  }

  // A panel may span several runs.
  void pack_windows(const T* const* addresses, int64_t rows, int64_t column, Word* packed) const {
    const int64_t panel = panel_;
    for (int64_t done = 0, width = 0; done < panel; done += width) {
      const int64_t within = (column + done) % windows_.run();
      width = std::min(panel - done, windows_.run() - within);
      const T* const* starts = addresses + (column + done) / windows_.run() * rows;
      pack_rows([=](int64_t row) { return starts[row] + within; }, rows, width, packed + done, panel);
    }
  }

  void run_item(int64_t item) const {
    const Worker<T> worker = space_.worker();
    Word *dys = worker.packed, *xs = dys + split_.block * dy_stride_;
    const int64_t first = split_.first_channel(item), filters = op_.filters, panels = columns_ / panel_;
    float* dw =
        (in_place_ ? op_.dw.as<float>() : space_.shared()) + (split_.part_of(item) * filters + first) * columns_;
    split_.for_each_block(item, [&](int64_t start, int64_t rows, bool first_block) {
      windows_.gather(start, rows, space_.blank(), worker.addresses, worker.copies);
      const T* dy = op_.dy.as<T>() + start * filters + first;
      pack_rows([=](int64_t row) { return dy + row * filters; }, rows, split_.width, dys, dy_stride_);
      const auto next_x = windows_.reach(start + rows, rows);
      // A slice's columns cannot be prefetched alone, and with many slices whole rows are too wasteful.
      const auto next_dy = clipped(op_.dy.as<T>(), split_.rows * filters, (start + rows) * filters,
                                   split_.slices <= 4 ? rows * filters : 0);
      for (int64_t panel = 0; panel < panels; ++panel) {
        pack_windows(worker.addresses, rows, panel * panel_, xs);
        multiply({.rows = split_.width,
                  .columns = panel_,
                  .depth = ceil_div(rows, per_word<T>),
                  .words = words_as<T>,
                  .a = dys,
                  .a_stride = dy_stride_,
                  .a_transposed = true,
                  .b = xs,
                  .c = dw + panel * panel_,
                  .c_stride = columns_,
                  .write = first_block ? Product::Write::set : Product::Write::add,
                  .prefetch = {share(next_x, panel, panels), share(next_dy, panel, panels)}});
      }
    });
  }

  const op::ConvWeightGrad& op_;
  Windows<T> windows_;
  int64_t columns_, panel_;
  Split split_;
  int64_t dy_stride_;
  bool in_place_;  // Whether the sums go straight to dw.
  Workspace<T> space_;
};

template <class T>
auto plan(const op::Conv& op, void* scratch) {
  return Forward<T>(op, scratch);
}

template <class T>
auto plan(const op::ConvDataGrad& op, void* scratch) {
  return DataGradient<T>(op, scratch);
}

template <class T>
auto plan(const op::ConvWeightGrad& op, void* scratch) {
  return WeightGradient<T>(op, scratch);
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE::direct

namespace tacit::cpu::HWY_NAMESPACE {
namespace {

size_t plan_and_run(const ConvPass& pass, void* scratch) {
  return with_plan(pass, scratch, []<class T>(T, const auto& op, void* memory) { return direct::plan<T>(op, memory); });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

HWY_EXPORT(plan_and_run);

bool Direct::accepts(const ConvPass& pass) {
  const auto [window, filters, dtype] = shape_of(pass);
  if (std::holds_alternative<op::ConvWeightGrad>(pass)) return true;
  return filters % 16 == 0 && (window.channels % 16 == 0 || std::holds_alternative<op::Conv>(pass));
}

size_t Direct::scratch_bytes(const ConvPass& pass) { return HWY_DYNAMIC_DISPATCH(plan_and_run)(pass, nullptr); }

void Direct::run(const ConvPass& pass, void* scratch) { HWY_DYNAMIC_DISPATCH(plan_and_run)(pass, scratch); }

}  // namespace tacit::cpu
#endif
