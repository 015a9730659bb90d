#include "run/work_meter.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tacit {
namespace {

constexpr double seconds_of_short_work = 2;

double seconds_after(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

void WorkMeter::advance(int64_t pieces) {
  work_.done = std::min(work_.done + pieces, work_.total);
  work_.seconds = seconds_after(start_);
  observer_.working(work_);
}

std::optional<std::string> WorkLines::line_for(const WorkDone& work) {
  if (work.seconds < seconds_of_short_work || work.done == 0 || work.done == work.total) return std::nullopt;
  if (shown_at_ && seconds_after(*shown_at_) < seconds_between_) return std::nullopt;
  shown_at_ = std::chrono::steady_clock::now();
  const double left = work.seconds * static_cast<double>(work.total - work.done) / static_cast<double>(work.done);
  return fmt::format("{}  {}/{}  {} left", work.what, work.done, work.total, duration_text(left));
}

std::string size_text(double bytes) {
  return bytes < 999e6 ? fmt::format("{:.3g} MB", bytes / 1e6) : fmt::format("{:.1f} GB", bytes / 1e9);
}

std::string duration_text(double seconds) {
  const auto whole = std::llround(seconds);
  if (whole >= 86400) return fmt::format("{}d{:02}h", whole / 86400, whole / 3600 % 24);
  if (whole >= 3600) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}m{:02}s", whole / 60, whole % 60);
}

}  // namespace tacit
