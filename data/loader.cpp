#include "data/loader.h"

#include <fmt/core.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "data/parallel.h"
#include "data/permutation.h"
#include "data/view_maker.h"
#include "engine/error.h"

namespace tacit {
namespace {

constexpr int64_t tolerated_unreadable = 10;
constexpr int64_t max_replacements = 1000;  // For one row.

struct Failure {
  int64_t index;
  std::string reason;
  bool scheduled;  // As opposed to being tried as another's replacement.
};

// One step's batch, while it is made and then while it is used.
struct Slot {
  std::vector<std::vector<uint8_t>> views;
  std::vector<std::vector<ViewPlan>> plans;
  std::unique_ptr<uint8_t[]> pixels;
  std::atomic<size_t> pixels_used = 0;
  std::vector<int64_t> indices;
  std::vector<std::vector<Failure>> failures;  // For each row.
  // Under the loader's mutex:
  int64_t rows_done = 0;
  std::exception_ptr error;
};

void validate(const Dataset& dataset, const LoaderOptions& options) {
  const auto require = [](bool condition, const char* rule) {
    if (!condition) throw std::invalid_argument(std::string("loader: ") + rule);
  };
  require(!options.views.empty(), "there must be a view");
  require(options.batch > 0 && options.batch % options.ranks.count == 0, "the ranks must divide the batch");
  require(!options.training || options.sampler || options.batch <= dataset.size(),
          "a training batch cannot exceed the data set");
  require(options.threads > 0, "there must be a thread");
  for (const ViewRecipe& recipe : options.views) validate(recipe);
}

size_t cached_bytes_of_a_typical_image(const Dataset& dataset, const LoaderOptions& options) {
  const ImageSize typical = dataset.typical_size();
  return typical.reduced(reduction_for(options.views, typical)).rgb_bytes();
}

// No more than the data can fill, with room for images that are far larger than the typical one.
size_t cache_budget(const Dataset& dataset, const LoaderOptions& options, size_t limit) {
  return std::min(limit, (size_t{64} << 20) + 8 * dataset.size() * cached_bytes_of_a_typical_image(dataset, options));
}

// Every readable image, decoded and reduced, or null if they do not fit.
std::unique_ptr<ImageCache> decode_everything(const Dataset& dataset, const LoaderOptions& options) {
  const size_t estimate = dataset.size() * cached_bytes_of_a_typical_image(dataset, options);
  if (estimate > options.resident_bytes) return nullptr;

  auto cache = std::make_unique<ImageCache>(dataset.size(), cache_budget(dataset, options, options.resident_bytes));
  const bool fits =
      visit_in_parallel<ImageReader>(dataset.size(), options.threads, [&](ImageReader& reader, int64_t index) {
        try {
          const ImageSize size = reader.open(dataset, index);
          return cache->insert(index, size, reader.decode(reduction_for(options.views, size)));
        } catch (const BadImage&) {
          return true;  // It is reported when its turn comes.
        }
      });
  if (!fits || cache->contents().empty()) return nullptr;
  return cache;
}

}  // namespace

// Threads take runs of rows, in order, from the next few steps' slots.
class Loader::Workers {
 public:
  Workers(std::shared_ptr<const Dataset> dataset, LoaderOptions options)
      : dataset_(std::move(dataset)),
        options_(std::move(options)),
        rows_(options_.batch / options_.ranks.count),
        end_step_(options_.training ? INT64_MAX : ceil_div(dataset_->size(), options_.batch)),
        wanted_step_(options_.first_step),
        oldest_step_(options_.first_step),
        open_step_(options_.first_step) {
    if (options_.plans_only) cache_ = decode_everything(*dataset_, options_);
    resident_ = cache_ != nullptr;
    // A single pass would never read what it cached.
    if (!resident_ && options_.cache_bytes > 0 && options_.training && !dataset_->decoded()) {
      cache_ = std::make_unique<ImageCache>(dataset_->size(), cache_budget(*dataset_, options_, options_.cache_bytes));
    }
    for (Slot& slot : slots_) allocate(slot);
    for (int i = 0; i < options_.threads; ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  ~Workers() {
    for (std::jthread& thread : threads_) thread.request_stop();
  }

  const Batch& next() {
    if (wanted_step_ >= end_step_) throw std::out_of_range("loader: there are no more batches");
    const int64_t step = wanted_step_++;
    Slot& slot = slot_of(step);
    {
      std::unique_lock lock(mutex_);
      if (step > oldest_step_) {
        Slot& released = slot_of(oldest_step_++);
        released.rows_done = 0;
        released.pixels_used = 0;
        slot_freed_.notify_all();
      }
      slot_filled_.wait(lock, [&] { return slot.rows_done == rows_; });
      if (slot.error) std::rethrow_exception(slot.error);
    }
    for (const auto& row : slot.failures) {
      for (const Failure& failure : row) report(failure, step);
    }
    batch_.views.assign(slot.views.begin(), slot.views.end());
    batch_.plans.assign(slot.plans.begin(), slot.plans.end());
    batch_.pixels = {slot.pixels.get(), slot.pixels_used};
    batch_.indices = slot.indices;
    return batch_;
  }

  std::span<const uint8_t> resident_pixels() const {
    return resident_ ? cache_->contents() : std::span<const uint8_t>();
  }

  size_t pixels_capacity() const {
    return options_.plans_only && !resident_ ? rows_ * ViewMaker::most_packed_bytes(options_.views) : 0;
  }

 private:
  static constexpr int64_t slot_count = 3;  // One in use, and two ahead.

  Slot& slot_of(int64_t step) { return slots_[step % slot_count]; }
  int64_t steps_per_epoch() const { return dataset_->size() / options_.batch; }
  Permutation order_of(int64_t epoch) const { return {dataset_->size(), Random(options_.seed, "order", epoch)}; }

  int64_t scheduled(int64_t step, int64_t global_row) const {
    if (options_.sampler) return options_.sampler(step, global_row);
    return order_of(step / steps_per_epoch())[step % steps_per_epoch() * options_.batch + global_row];
  }

  void allocate(Slot& slot) const {
    for (const ViewRecipe& recipe : options_.views) {
      if (options_.plans_only) {
        slot.plans.emplace_back(rows_);
      } else {
        slot.views.emplace_back(rows_ * recipe.size.rgb_bytes());
      }
    }
    slot.pixels = std::make_unique_for_overwrite<uint8_t[]>(pixels_capacity());
    slot.indices.resize(rows_);
    slot.failures.resize(rows_);
  }

  // ---- On the workers' threads ----

  void work(const std::stop_token& stop) {
    const int64_t run = std::clamp<int64_t>(rows_ / (4 * options_.threads), 1, 32);
    std::optional<ViewMaker> maker;
    std::unique_lock lock(mutex_);
    const auto has_work = [&] { return open_step_ < std::min(oldest_step_ + slot_count, end_step_); };
    while (slot_freed_.wait(lock, stop, has_work) && !stop.stop_requested()) {
      const int64_t step = open_step_, begin = open_row_, end = std::min(begin + run, rows_);
      open_row_ = end % rows_;
      open_step_ += end / rows_;
      lock.unlock();
      std::exception_ptr error;
      try {
        if (!maker) maker.emplace(*dataset_, options_.views, cache_.get());
        for (int64_t row = begin; row < end && !stop.stop_requested(); ++row) make_row(*maker, step, row);
      } catch (...) {
        error = std::current_exception();
      }
      lock.lock();
      Slot& slot = slot_of(step);
      if (error) slot.error = error;
      slot.rows_done += end - begin;
      if (slot.rows_done == rows_) slot_filled_.notify_one();
    }
  }

  // Draws the views of the row's image, or of its replacement, and returns that image's index or -1.
  int64_t draw_row(ViewMaker& maker, int64_t step, int64_t global_row, std::vector<Failure>& failures) const {
    const auto try_image = [&](int64_t index) {
      try {
        if (resident_ && !cache_->find(index)) explain_absence(index);
        maker.draw(index, Random(options_.seed, "views", step, global_row));
        return true;
      } catch (const BadImage& error) {
        failures.push_back({index, error.what(), failures.empty()});
        return false;
      }
    };
    if (!options_.training) {
      const int64_t index = step * options_.batch + global_row;
      return index < dataset_->size() && try_image(index) ? index : -1;
    }
    const int64_t index = scheduled(step, global_row);
    if (try_image(index)) return index;
    const Permutation others(dataset_->size(), Random(options_.seed, "replacement", step, global_row));
    for (int64_t i = 0; i < dataset_->size() && std::ssize(failures) <= max_replacements; ++i) {
      const bool suits = !options_.sampler || dataset_->label(others[i]) == dataset_->label(index);
      if (suits && try_image(others[i])) return others[i];
    }
    throw InputError(fmt::format("{}: {}, and no other image{} could be read in its place. Is the data still there?",
                                 dataset_->name(index), failures.front().reason,
                                 options_.sampler ? " of its class" : ""));
  }

  // Throws the reason why an image is not among the resident ones, which cannot be added to.
  [[noreturn]] void explain_absence(int64_t index) const {
    ImageReader reader;
    reader.decode(reduction_for(options_.views, reader.open(*dataset_, index)));
    throw BadImage("it could not be read when the run started");
  }

  void make_row(ViewMaker& maker, int64_t step, int64_t row) {
    Slot& slot = slot_of(step);
    slot.failures[row].clear();
    slot.indices[row] = draw_row(maker, step, options_.ranks.rank * rows_ + row, slot.failures[row]);
    const bool blank = slot.indices[row] < 0;

    for (size_t i = 0; i < slot.views.size(); ++i) {
      const int64_t bytes = options_.views[i].size.rgb_bytes();
      uint8_t* view = slot.views[i].data() + row * bytes;
      if (blank) {
        std::fill_n(view, bytes, 0);
      } else {
        maker.render(i, view);
      }
    }
    if (!options_.plans_only) return;
    std::span<const ViewPlan> packed;
    if (!blank && !resident_) packed = maker.pack(slot.pixels.get(), slot.pixels_used);
    for (size_t i = 0; i < slot.plans.size(); ++i) {
      slot.plans[i][row] = blank ? ViewPlan{} : resident_ ? maker.cached_plan(i) : packed[i];
    }
  }

  // ---- On the caller's thread ----

  // Whether any rank was given this image earlier in this launch.
  bool scheduled_before(int64_t index, int64_t step) const {
    if (!options_.training) return false;
    if (options_.sampler) {  // It may also give an image to several ranks in one step.
      const int64_t end = step * options_.batch + options_.ranks.rank * rows_;
      for (int64_t at = options_.first_step * options_.batch; at < end; ++at) {
        if (options_.sampler(at / options_.batch, at % options_.batch) == index) return true;
      }
      return false;
    }
    for (int64_t epoch = options_.first_step / steps_per_epoch(); epoch < step / steps_per_epoch(); ++epoch) {
      const int64_t within = order_of(epoch).position_of(index) / options_.batch;
      if (within < steps_per_epoch() && epoch * steps_per_epoch() + within >= options_.first_step) return true;
    }
    return false;
  }

  void report(const Failure& failure, int64_t step) {
    // Ranks cannot tell one another, so the one whose turn came first names the image.
    if (failure.scheduled && named_.insert(failure.index).second && options_.on_unreadable &&
        (options_.ranks.count == 1 || !scheduled_before(failure.index, step))) {
      options_.on_unreadable(dataset_->name(failure.index), failure.reason);
    }
    unreadable_.insert(failure.index);
    const double share = options_.max_unreadable_share;
    const auto limit = std::max(static_cast<int64_t>(share * static_cast<double>(dataset_->size())),
                                share > 0 ? tolerated_unreadable : 0);
    if (std::ssize(unreadable_) <= limit) return;
    throw InputError(fmt::format(
        "more than {:g}% of the {} images cannot be read; the latest is {}: {}. `tacit check` lists them all. "
        "Repair or remove them, or raise --max-unreadable.",
        100 * share, dataset_->size(), dataset_->name(failure.index), failure.reason));
  }

  const std::shared_ptr<const Dataset> dataset_;
  const LoaderOptions options_;
  const int64_t rows_, end_step_;
  std::unique_ptr<ImageCache> cache_;
  bool resident_ = false;
  std::array<Slot, slot_count> slots_;

  int64_t wanted_step_;  // What `next` will return.
  Batch batch_;
  std::unordered_set<int64_t> unreadable_, named_;

  std::mutex mutex_;
  std::condition_variable_any slot_freed_;
  std::condition_variable slot_filled_;
  int64_t oldest_step_;               // The first whose slot the caller has not given back.
  int64_t open_step_, open_row_ = 0;  // The first row that no thread has taken.

  std::vector<std::jthread> threads_;  // Last, so that they stop before the rest is destroyed.
};

Loader::Loader(std::shared_ptr<const Dataset> dataset, LoaderOptions options) {
  validate(*dataset, options);
  workers_ = std::make_unique<Workers>(std::move(dataset), std::move(options));
}

Loader::~Loader() = default;

const Batch& Loader::next() { return workers_->next(); }
std::span<const uint8_t> Loader::resident_pixels() const { return workers_->resident_pixels(); }
size_t Loader::pixels_capacity() const { return workers_->pixels_capacity(); }

}  // namespace tacit
