// A run's logs as curves of bounded size, however many steps they hold.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tacit {

struct Curve {
  struct Point {
    double step, mean, low, high;  // Over a stretch of steps.
  };
  std::string name;
  std::vector<Point> points;
};

// For each column of a table such as metrics.csv but the first, which is the step, up to `last_step`.
// Cells that hold no finite number are passed over, and a missing file has no curves.
std::vector<Curve> read_curves(const std::filesystem::path& csv, int64_t last_step, int64_t most_points);

// Of a line without quotes. There is always one.
std::vector<std::string_view> cells_of(std::string_view line);
// NaN unless the whole cell is a finite number.
double number_in(std::string_view cell);

}  // namespace tacit
