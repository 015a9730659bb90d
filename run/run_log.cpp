#include "run/run_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>

#include "run/curves.h"

namespace tacit {
namespace {

constexpr int metric_digits = 8;

std::string metrics_header(const std::vector<std::string>& metric_names) {
  std::string header = "step,epoch,lr";
  for (const std::string& name : metric_names) header += "," + name;
  return header + ",images_per_s,data_wait,steps_per_s";
}

}  // namespace

ScoreHistory read_scores(const std::filesystem::path& run, int64_t last_step) {
  ScoreHistory scores;
  std::ifstream file(run / RunLog::scores_file);
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string_view> cells = cells_of(line);
    const int64_t step = leading_number(line);
    if (cells.size() != 3 || step < 0 || step > last_step || std::isnan(number_in(cells[2]))) continue;
    scores[std::string(cells[1])][step] = number_in(cells[2]);
  }
  return scores;
}

std::deque<double> read_last_values(const std::filesystem::path& run, const std::string& metric, int64_t last_step,
                                    int64_t count) {
  std::ifstream file(run / RunLog::metrics_file);
  std::string header;
  std::getline(file, header);
  const std::vector<std::string_view> names = cells_of(header);
  const size_t column = std::ranges::find(names, metric) - names.begin();
  std::deque<double> values;
  for (std::string line; std::getline(file, line) && leading_number(line) <= last_step;) {
    const std::vector<std::string_view> cells = cells_of(line);
    if (column < cells.size() && !std::isnan(number_in(cells[column]))) values.push_back(number_in(cells[column]));
    if (std::ssize(values) > count) values.pop_front();
  }
  return values;
}

double as_logged(double metric) { return number_in(fmt::format("{:.{}g}", metric, metric_digits)); }

RunLog::RunLog(const std::filesystem::path& folder, const std::vector<std::string>& metric_names, int64_t step)
    : metrics_(folder / metrics_file, metrics_header(metric_names), step),
      scores_(folder / scores_file, "step,name,value", step),
      events_(folder, step) {
  // A resumed run keeps its columns, though another precision or release may have other metrics.
  std::istringstream names(metrics_.header());
  for (std::string name; std::getline(names, name, ',');) columns_.push_back(name);
  for (const std::string& row : scores_.last_rows()) scored_.insert(row.substr(0, row.rfind(',')));
}

void RunLog::add(const Progress& progress) {
  std::map<std::string, std::string> cells{{"step", std::to_string(progress.step)},
                                           {"epoch", std::to_string(progress.epoch)}};
  const auto log = [&](const std::string& group, const std::string& name, double value, int digits) {
    cells[name] = fmt::format("{:.{}g}", value, digits);
    events_.scalar(group + name, progress.step, value);
  };
  log("train/", "lr", progress.rate, 6);
  for (const auto& [name, value] : progress.metrics) log("train/", name, value, metric_digits);
  log("speed/", "images_per_s", progress.images / progress.seconds, 6);
  log("speed/", "data_wait", std::min(1., progress.seconds_waiting / progress.seconds), 3);
  log("speed/", "steps_per_s", 1 / progress.seconds, 5);
  events_.flush();

  std::string row;
  for (const std::string& name : columns_) row += (&name == columns_.data() ? "" : ",") + cells[name];
  metrics_.add(row);
}

void RunLog::add(const Scores& scores, int64_t step) {
  for (const Score& score : scores) {
    events_.scalar("score/" + score.name, step, score.value);
    const std::string key = fmt::format("{},{}", step, score.name);
    if (scored_.insert(key).second) scores_.add(fmt::format("{},{:.8g}", key, score.value));
  }
  events_.flush();
}

void RunLog::sync() {
  metrics_.sync();
  scores_.sync();
  events_.sync();
}

}  // namespace tacit
