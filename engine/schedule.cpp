#include "engine/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tacit {
namespace {

std::vector<int64_t> epochs_of_drops(const RateSchedule& schedule) {
  if (!schedule.drop_epochs.empty()) return schedule.drop_epochs;
  std::vector<int64_t> epochs;
  epochs.reserve(schedule.drops.size());
  for (const int percent : schedule.drops) epochs.push_back((percent * schedule.epochs + 99) / 100);
  return epochs;
}

double one_cycle(double peak, double elapsed) {
  constexpr double climb = 0.2;
  return std::lerp(peak / 25, peak, std::max(0., std::min(elapsed / climb, (1 - elapsed) / (1 - climb))));
}

}  // namespace

ValueSchedule cosine_schedule(double first, double last) {
  return [=](double progress) { return last + (first - last) * (1 + std::cos(std::numbers::pi * progress)) / 2; };
}

double RateSchedule::at(int64_t step) const {
  const int64_t counted = step - start_steps;
  if (decay == Decay::one_cycle)
    return one_cycle(peak, static_cast<double>(counted) / static_cast<double>(cycle_steps));
  if (decay == Decay::piecewise) {
    return peak * std::pow(drop_factor, std::ranges::count_if(drop_steps, [&](int64_t at) { return counted > at; }));
  }
  const double epoch = static_cast<double>(step * epochs) / static_cast<double>(total_steps());
  const int64_t whole_epochs = step * epochs / total_steps();
  const double height = epoch < warmup_epochs ? std::lerp(start, peak, epoch / warmup_epochs) : peak;
  if (decay == Decay::steps) {
    const auto passed = std::ranges::count_if(epochs_of_drops(*this), [&](int64_t at) { return whole_epochs >= at; });
    return height * (1 / std::pow(1 / drop_factor, passed));  // Two tenths make exactly 0.01 this way.
  }
  if (decay == Decay::exponential) {
    const std::vector<int64_t> at = epochs_of_drops(*this);
    const double first = at.empty() ? 0 : static_cast<double>(at.front());
    return epoch <= first ? height : height * std::pow(0.001, (epoch - first) / (static_cast<double>(epochs) - first));
  }
  const double first = decay == Decay::cosine_after_warmup ? warmup_epochs : 0;
  if (epoch <= first) return height;
  const double elapsed = decay == Decay::cosine_by_epoch ? static_cast<double>(whole_epochs) : epoch - first;
  return end + (height - end) * (1 + std::cos(std::numbers::pi * elapsed / (static_cast<double>(epochs) - first))) / 2;
}

}  // namespace tacit
