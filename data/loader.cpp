#include "data/loader.h"

#include <fmt/core.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "data/cache_filling.h"
#include "data/permutation.h"
#include "data/read_ahead.h"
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
  std::shared_ptr<uint8_t[]> pixels;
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
  require(!options.resident || (options.cache && options.plans_only), "resident images need a cache, and plans");
  require(!options.plans_only || options.views.front().pixels.is_picture(), "plans are for pictures alone");
  for (const ViewRecipe& recipe : options.views) {
    require(recipe.pixels == options.views.front().pixels, "all views must have one format");
    validate(recipe);
  }
}

std::shared_ptr<ImageCache> cache_for(const Dataset& dataset, const LoaderOptions& options) {
  // A single pass would never read what it cached.
  if (options.cache || options.cache_bytes == 0 || !options.training || dataset.decoded()) return options.cache;
  return std::make_shared<ImageCache>(dataset.size(),
                                      std::min(options.cache_bytes, most_cached_bytes(dataset, options.views)));
}

int64_t batches_ahead(const LoaderOptions& options) {
  size_t row_bytes = 0;
  for (const ViewRecipe& recipe : options.views) row_bytes += options.plans_only ? sizeof(ViewPlan) : recipe.bytes();
  const size_t batch_bytes = options.batch / options.ranks.count * row_bytes + options.pixels_capacity();
  return static_cast<int64_t>(std::clamp<size_t>(options.ahead_bytes / batch_bytes, 2, 64));
}

}  // namespace

size_t LoaderOptions::pixels_capacity() const {
  return plans_only && !resident ? batch / ranks.count * ViewMaker::most_packed_bytes(views) : 0;
}

std::shared_ptr<uint8_t[]> LoaderOptions::memory_for_pixels(size_t bytes) const {
  if (allocate_pixels && bytes > 0) return std::reinterpret_pointer_cast<uint8_t[]>(allocate_pixels(bytes));
  return std::make_unique_for_overwrite<uint8_t[]>(bytes);
}

// Threads take runs of rows, in order, from the next few steps' slots.
class Loader::Workers {
 public:
  Workers(DatasetPtr dataset, LoaderOptions options)
      : dataset_(std::move(dataset)),
        options_(std::move(options)),
        rows_(options_.batch / options_.ranks.count),
        end_step_(options_.training ? INT64_MAX : ceil_div(dataset_->size(), options_.batch)),
        held_(options_.allocate_pixels ? 2 : 1),
        cache_(cache_for(*dataset_, options_)),
        slots_(std::clamp<int64_t>(end_step_ - options_.first_step, 1, held_ + batches_ahead(options_))),
        wanted_step_(options_.first_step),
        oldest_step_(options_.first_step),
        open_step_(options_.first_step) {
    for (Slot& slot : slots_) allocate(slot);
    if (options_.reading_threads > 0 && !options_.resident && !dataset_->decoded()) {
      files_.emplace(
          *dataset_, [this](int64_t position) { return file_needed_at(position); }, options_.first_step * rows_,
          options_.reading_threads, std::max(options_.ahead_bytes / 8, size_t{16} << 20));
    }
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
      if (step >= oldest_step_ + held_) {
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

 private:
  Slot& slot_of(int64_t step) { return slots_[step % slots_.size()]; }
  int64_t steps_per_epoch() const { return dataset_->size() / options_.batch; }
  Permutation order_of(int64_t epoch) const { return {dataset_->size(), Random(options_.seed, "order", epoch)}; }

  // Or -1, past the end of a single pass.
  int64_t scheduled(int64_t step, int64_t global_row) const {
    if (const int64_t index = step * options_.batch + global_row; !options_.training) {
      return index < dataset_->size() ? index : -1;
    }
    if (options_.sampler) return options_.sampler(step, global_row);
    return order_of(step / steps_per_epoch())[step % steps_per_epoch() * options_.batch + global_row];
  }

  // Positions count this rank's rows through all steps.
  int64_t file_needed_at(int64_t position) const {
    const int64_t index = scheduled(position / rows_, options_.ranks.rank * rows_ + position % rows_);
    return index >= 0 && cache_ && cache_->find(index) ? -1 : index;
  }

  void allocate(Slot& slot) const {
    for (const ViewRecipe& recipe : options_.views) {
      if (options_.plans_only) {
        slot.plans.emplace_back(rows_);
      } else {
        slot.views.emplace_back(rows_ * recipe.bytes());
      }
    }
    slot.pixels = options_.memory_for_pixels(options_.pixels_capacity());
    slot.indices.resize(rows_);
    slot.failures.resize(rows_);
  }

  // ---- On the workers' threads ----

  void work(const std::stop_token& stop) {
    const int64_t run = std::clamp<int64_t>(rows_ / (4 * options_.threads), 1, 32);
    std::optional<ViewMaker> maker;
    std::unique_lock lock(mutex_);
    const auto has_work = [&] { return open_step_ < std::min(oldest_step_ + std::ssize(slots_), end_step_); };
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
  int64_t draw_row(ViewMaker& maker, int64_t step, int64_t global_row, const std::optional<StoredImage>& file,
                   std::vector<Failure>& failures) const {
    const auto try_image = [&](int64_t index) {
      try {
        if (options_.resident && !cache_->find(index)) explain_absence(index);
        maker.draw(index, Random(options_.seed, "views", step, global_row), failures.empty() ? file : std::nullopt);
        return true;
      } catch (const BadImage& error) {
        failures.push_back({index, error.what(), failures.empty()});
        return false;
      }
    };
    const int64_t index = scheduled(step, global_row);
    if (index >= 0 && try_image(index)) return index;
    if (!options_.training) return -1;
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
    ImageReader reader(options_.views.front().pixels);
    reader.decode(reduction_for(options_.views, reader.open(*dataset_, index)));
    throw BadImage("it could not be read when the run started");
  }

  void make_row(ViewMaker& maker, int64_t step, int64_t row) {
    Slot& slot = slot_of(step);
    slot.failures[row].clear();
    const ReadAhead::File file = files_ ? files_->take(step * rows_ + row) : ReadAhead::File();
    slot.indices[row] = draw_row(maker, step, options_.ranks.rank * rows_ + row, file.image, slot.failures[row]);
    const bool blank = slot.indices[row] < 0;

    for (size_t i = 0; i < slot.views.size(); ++i) {
      const int64_t bytes = options_.views[i].bytes();
      uint8_t* view = slot.views[i].data() + row * bytes;
      if (blank) {
        std::fill_n(view, bytes, 0);
      } else {
        maker.render(i, view);
      }
    }
    if (!options_.plans_only) return;
    std::span<const ViewPlan> packed;
    if (!blank && !options_.resident) packed = maker.pack(slot.pixels.get(), slot.pixels_used);
    for (size_t i = 0; i < slot.plans.size(); ++i) {
      slot.plans[i][row] = blank ? ViewPlan{} : options_.resident ? maker.cached_plan(i) : packed[i];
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
    const int64_t images = dataset_->size() + options_.images_elsewhere;
    const auto limit =
        std::max(static_cast<int64_t>(share * static_cast<double>(images)), share > 0 ? tolerated_unreadable : 0);
    if (std::ssize(unreadable_) + options_.unreadable_elsewhere <= limit) return;
    throw InputError(fmt::format(
        "more than {:g}% of the {} images cannot be read; the latest is {}: {}. `tacit check` lists them all. "
        "Repair or remove them, or raise --max-unreadable.",
        100 * share, images, dataset_->name(failure.index), failure.reason));
  }

  const DatasetPtr dataset_;
  const LoaderOptions options_;
  const int64_t rows_, end_step_;
  const int64_t held_;  // The batches that the caller may be using.
  const std::shared_ptr<ImageCache> cache_;
  std::vector<Slot> slots_;
  std::optional<ReadAhead> files_;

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

Loader::Loader(DatasetPtr dataset, LoaderOptions options) {
  validate(*dataset, options);
  workers_ = std::make_unique<Workers>(std::move(dataset), std::move(options));
}

Loader::~Loader() = default;

const Batch& Loader::next() { return workers_->next(); }

}  // namespace tacit
