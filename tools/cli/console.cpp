#include "tools/cli/console.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <utility>

#include "io/inert_text.h"

namespace tacit::cli {
namespace {

std::atomic<int> received_signal;  // Lock-free, and so safe in a handler.

void handle_stop_signals(void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) sigaction(signal, &action, nullptr);
}

// A second Ctrl-C does not wait for the checkpoint.
void remember_signal(int signal) {
  if (received_signal.exchange(signal) == SIGINT && signal == SIGINT) _exit(128 + SIGINT);
}

std::string metric_text(const std::string& name, double value) {
  if (name == "accuracy") return fmt::format("acc {:.1f}%", value);
  if (name == "accuracy_top5") return fmt::format("top5 {:.1f}%", value);
  if (name == "weight_decay_term") return fmt::format("wd {:.3f}", value);
  if (name == "loss_scale") return fmt::format("scale {:g}", value);
  return fmt::format("{} {:.3f}", name, value);
}

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 100;
}

// As much of both as the terminal has room for.
std::string with_bar(std::string line, int64_t done, int64_t total) {
  const auto columns = static_cast<int64_t>(terminal_columns()) - 1;
  if (const int64_t width = std::min<int64_t>(columns - std::ssize(line) - 3, 30); width >= 5) {
    line = fmt::format("[{:<{}}] {}", std::string(width * done / total, '='), width, line);
  }
  return line.substr(0, columns);
}

}  // namespace

Console::Console(Ranks ranks) : speaks_(ranks.rank == 0), terminal_(isatty(STDERR_FILENO) != 0) {}

Console::~Console() {
  if (bar_shown_) std::fputc('\n', stderr);
}

void Console::print(const std::string& text) {
  // fputs, as a closed pipe must not end the run.
  std::fputs(fmt::format("{}{}\n", std::exchange(bar_shown_, false) ? "\r\033[K" : "", inert(text)).c_str(), stderr);
}

void Console::note(const std::string& text) {
  if (speaks_) print(text);
}

void Console::warn(const std::string& text) { print("warning: " + text); }

void Console::progress(const Progress& progress) {
  if (!speaks_) return;
  // The first step is slow, so the second replaces it.
  const double weight = 1 / static_cast<double>(std::clamp<int64_t>(steps_++, 1, 50));
  seconds_ = std::lerp(seconds_, progress.seconds, weight);
  seconds_waiting_ = std::lerp(seconds_waiting_, progress.seconds_waiting, weight);
  watch_data_wait(progress);

  const auto now = std::chrono::steady_clock::now();
  const bool last = progress.step == progress.last_step;
  if (!last && steps_ > 1 && now - shown_at_ < std::chrono::milliseconds(terminal_ ? 100 : 10000)) return;
  shown_at_ = now;

  std::string line =
      fmt::format("epoch {}/{}  step {}/{}", progress.epoch, progress.epochs, progress.step, progress.last_step);
  const double speed = progress.images / seconds_;
  const std::string pace = fmt::format(
      "  {:.{}f} img/s  {} left  data wait {:.0f}%", speed, speed < 100 ? 1 : 0,
      duration_text(seconds_ * progress.later_cost * static_cast<double>(progress.last_step - progress.step)),
      100 * std::min(1., seconds_waiting_ / seconds_));
  const int64_t columns = terminal_ ? static_cast<int64_t>(terminal_columns()) - 1 : INT64_MAX;
  for (const auto& [name, value] : progress.metrics) {  // On a narrow terminal, the last give way to the pace.
    const std::string metric = "  " + metric_text(name, value);
    if (name != "loss" && std::ssize(line) + std::ssize(metric) + std::ssize(pace) > columns) break;
    line += metric;
  }
  line += pace;
  if (!terminal_) return print(line);

  std::fputs(fmt::format("\r\033[K{}{}", with_bar(line, progress.step, progress.last_step), last ? "\n" : "").c_str(),
             stderr);
  bar_shown_ = !last;
}

void Console::working(const WorkDone& work) {
  if (!speaks_) return;
  const std::optional<std::string> line = work_lines_.line_for(work);
  if (!terminal_) return line ? print(*line) : void();
  if (!line && !(work_shown_ && work.done == work.total)) return;
  std::fputs(fmt::format("\r\033[K{}", line ? with_bar(*line, work.done, work.total) : "").c_str(), stderr);
  bar_shown_ = work_shown_ = line.has_value();
}

void Console::watch_data_wait(const Progress& progress) {
  const double share = seconds_waiting_ / seconds_;
  if (steps_ < 30 || share < 0.25 || std::exchange(warned_of_data_wait_, true)) return;
  warn(fmt::format(
      "{:.0f}% of each step is spent waiting for images. Raise --loader-threads, {}or store smaller images "
      "on a faster disk.",
      100 * std::min(1., share), progress.epoch > 1 ? "raise --cache-mib, " : "wait for the cache to fill, "));
}

// The launcher ends the remaining ranks, the one that hangs too, when any exits with a failure.
void Console::abandon(const std::string& reason) {
  const std::string line = reason.empty() ? "" : fmt::format("{}tacit: {}\n", terminal_ ? "\n" : "", reason);
  [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), line.size());  // Past any lock on stderr.
  _exit(1);
}

void Console::steps_begin() { handle_stop_signals(remember_signal); }

void Console::steps_end() { handle_stop_signals(SIG_DFL); }

int Console::stop_signal() { return received_signal; }

void print_table(std::string_view csv) {
  isatty(STDOUT_FILENO) != 0 ? fmt::print("{}", inert(csv, true)) : fmt::print("{}", csv);
}

}  // namespace tacit::cli
