#include "run/tensorboard.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <fstream>
#include <utility>

#include "run/event_format.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// TensorBoard reads files in the order of their names, which a clock cannot be trusted to give.
std::string events_name(int64_t launch) { return fmt::format("events.out.tfevents.{:06}.tacit", launch); }

}  // namespace

EventLog::EventLog(const fs::path& folder, int64_t step)
    : step_(step), file_(cut_back(folder), O_WRONLY | O_CREAT | O_EXCL) {
  file_.write(events::opening_records(step + 1));
}

// Returns the next file's path. A TensorBoard that is running would not notice an old file being rewritten.
fs::path EventLog::cut_back(const fs::path& folder) {
  fs::create_directories(folder);
  const std::vector<int64_t> launches = numbered_files(folder, events_name);
  for (const int64_t launch : launches) {
    const fs::path path = folder / events_name(launch);
    std::ifstream file(path, std::ios::binary);
    std::streamoff kept = 0;
    bool has_earlier_steps = false;
    while (const std::optional<events::Event> event = events::read_record(file)) {
      if (event->tags.empty()) continue;
      if (event->step > step_) break;
      kept = file.tellg();
      if (event->step == step_) tags_.insert(event->tags.begin(), event->tags.end());
      has_earlier_steps = has_earlier_steps || event->step < step_;
    }
    fs::resize_file(path, kept);
    if (kept == 0) fs::remove(path);
    if (has_earlier_steps) break;
  }
  return folder / events_name(launches.empty() ? 1 : launches.front() + 1);
}

void EventLog::scalar(const std::string& tag, int64_t step, double value) {
  add(tag, step, events::scalar_value(tag, value));
}

void EventLog::image(const std::string& tag, int64_t step, const Array& rgb) {
  const ImageSize size{static_cast<int>(rgb.shape.at(0)), static_cast<int>(rgb.shape.at(1))};
  add(tag, step, events::image_value(tag, {reinterpret_cast<const uint8_t*>(rgb.bytes.data()), size}));
}

void EventLog::histogram(const std::string& tag, int64_t step, std::span<const float> values) {
  add(tag, step, events::histogram_value(tag, values));
}

void EventLog::add(const std::string& tag, int64_t step, const std::string& value) {
  if (step != step_) {
    flush();
    step_ = step;
    tags_.clear();
  }
  if (tags_.insert(tag).second) values_ += value;
}

void EventLog::flush() {
  if (!values_.empty()) file_.write(events::summary_record(step_, std::exchange(values_, {})));
}

}  // namespace tacit
