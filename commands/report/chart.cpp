#include "commands/report/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "commands/report/html.h"

namespace tacit {
namespace {

constexpr double width = 340, height = 160;
constexpr double right = width - 16, top = 8, bottom = height - 22, digit_width = 8.5;

// Maps `low` ... `high` to the coordinates `from` ... `to`.
struct Axis {
  double low, high, from, to;

  double operator()(double value) const { return std::lerp(from, to, (value - low) / (high - low)); }

  // Up to five round numbers, at least `least_gap` apart.
  std::vector<double> ticks(double least_gap = 0) const {
    const double wanted = std::max((high - low) / 4.5, least_gap), power = std::pow(10, std::floor(std::log10(wanted)));
    const double gap = power * (wanted <= power ? 1 : wanted <= 2 * power ? 2 : wanted <= 5 * power ? 5 : 10);
    std::vector<double> values;
    for (int i = 0; i < 5; ++i) {
      if (const double value = (std::ceil(low / gap) + i) * gap; value <= high) values.push_back(value);
    }
    return values;
  }
};

std::string short_number(double value) {
  if (std::abs(value) >= 1e9) return fmt::format("{:.2g}", value);
  if (std::abs(value) >= 1e6) return fmt::format("{:.4g}M", value / 1e6);
  return std::abs(value) >= 1e4 ? fmt::format("{:.4g}k", value / 1e3) : fmt::format("{:.4g}", value);
}

std::string title_of(std::string name) {
  const std::map<std::string, std::string> titles{{"lr", "learning rate"},
                                                  {"accuracy", "accuracy at its own task, %"},
                                                  {"images_per_s", "images a second"},
                                                  {"data_wait", "share of time waiting for data"}};
  if (titles.contains(name)) return titles.at(name);
  std::ranges::replace(name, '_', ' ');
  return name;
}

Axis value_axis(const Curve& curve, double chance) {
  double low = chance, high = chance;
  for (const Curve::Point& point : curve.points) {
    low = std::fmin(low, point.low);
    high = std::fmax(high, point.high);
  }
  const double margin = high > low ? 0.06 * std::max(high - low, 0.1 * std::abs(high)) : high != 0 ? std::abs(high) : 1;
  return {low >= 0 && low < (high + margin) / 2 ? 0 : low - margin, high + margin, bottom, top};
}

}  // namespace

std::string chart_of(const Curve& curve, int64_t last_step, double chance) {
  const Axis y = value_axis(curve, chance);
  double left = 0;
  for (const double tick : y.ticks()) left = std::max(left, 6 + digit_width * std::ssize(short_number(tick)));
  const Axis x{0, std::max(static_cast<double>(last_step), 1.), left, right};
  std::string svg;
  for (const double tick : y.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/><text class="end" x="{}" y="{:.1f}">{}</text>)", left,
                       y(tick), right, left - 6, y(tick) + 4, short_number(tick));
  }
  for (const double tick : x.ticks(1)) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}">{}</text>)", x(tick), height - 5, short_number(tick));
  }

  std::string line, highs, lows;
  for (const Curve::Point& point : curve.points) {
    const auto at = [&](double value) { return fmt::format("{:.1f},{:.1f} ", x(point.step), y(value)); };
    line += at(point.mean);
    highs += at(point.high);
    lows.insert(0, at(point.low));
  }
  const Curve::Point& last = curve.points.back();
  svg += fmt::format(R"(<polygon class="band" points="{}{}"/><polyline class="line" points="{}"/>)", highs, lows, line);
  svg += fmt::format(R"(<circle class="last" cx="{:.1f}" cy="{:.1f}" r="2.5"/>)", x(last.step), y(last.mean));
  if (!std::isnan(chance)) svg += fmt::format(R"(<path class="chance" d="M{} {:.1f}H{}"/>)", left, y(chance), right);
  return fmt::format(
      "<figure class=card><figcaption><span>{0}{1}</span><b>{2}</b></figcaption>"
      "<svg viewBox=\"0 0 {3} {4}\" role=img aria-label=\"{0}\">{5}</svg></figure>\n",
      html::escaped(title_of(curve.name)), std::isnan(chance) ? "" : " (dashed: chance)", short_number(last.mean),
      width, height, svg);
}

}  // namespace tacit
