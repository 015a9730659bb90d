#include "run/curves.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>

namespace tacit {
namespace {

struct Stretch {
  double count = 0, steps = 0, sum = 0, low = INFINITY, high = -INFINITY;

  void add(double step, double value) {
    count += 1;
    steps += step;
    sum += value;
    low = std::min(low, value);
    high = std::max(high, value);
  }
};

}  // namespace

std::vector<std::string_view> cells_of(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  std::vector<std::string_view> cells;
  for (size_t comma = 0; (comma = line.find(',')) != std::string_view::npos; line.remove_prefix(comma + 1)) {
    cells.push_back(line.substr(0, comma));
  }
  cells.push_back(line);
  return cells;
}

double number_in(std::string_view cell) {
  double value = NAN;
  const char* stop = std::from_chars(cell.data(), cell.data() + cell.size(), value).ptr;
  return stop == cell.data() + cell.size() && std::isfinite(value) ? value : NAN;
}

std::vector<Curve> read_curves(const std::filesystem::path& csv, int64_t last_step, int64_t most_points) {
  std::ifstream file(csv);
  std::string header;
  std::getline(file, header);
  const std::vector<std::string_view> names = cells_of(header);
  std::vector columns(names.size(), std::vector<Stretch>(most_points));
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string_view> cells = cells_of(line);
    const double step = number_in(cells[0]);
    if (!(step >= 1 && step <= static_cast<double>(last_step))) continue;
    const int64_t stretch = (static_cast<int64_t>(step) - 1) * most_points / last_step;
    for (size_t c = 1; c < std::min(cells.size(), names.size()); ++c) {
      if (const double value = number_in(cells[c]); !std::isnan(value)) columns[c][stretch].add(step, value);
    }
  }

  std::vector<Curve> curves;
  for (size_t c = 1; c < names.size(); ++c) {
    Curve curve{std::string(names[c])};
    for (const Stretch& s : columns[c]) {
      if (s.count > 0) curve.points.push_back({s.steps / s.count, s.sum / s.count, s.low, s.high});
    }
    if (!curve.points.empty()) curves.push_back(std::move(curve));
  }
  return curves;
}

}  // namespace tacit
