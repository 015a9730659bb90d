#include "train/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <system_error>

#include "dist/together.h"
#include "engine/work.h"
#include "io/json.h"
#include "io/outputs.h"

namespace tacit {
namespace {

constexpr size_t steps_kept = 10, sizes_shown = 20;
constexpr std::string_view trace_name = "tacit-trace.json";
constexpr std::string_view trace_start = "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[";

std::vector<double> median_seconds(const std::deque<Profiler::Run>& runs) {
  std::vector<double> medians, seconds(runs.size());
  for (size_t node = 0; node < runs.front().size(); ++node) {
    std::ranges::transform(runs, seconds.begin(), [&](const auto& run) { return run[node].end - run[node].begin; });
    std::ranges::sort(seconds);
    medians.push_back((seconds[(runs.size() - 1) / 2] + seconds[runs.size() / 2]) / 2);
  }
  return medians;
}

// A row for each name that `name_of_node` gives, the slowest first, and at most `limit` of them.
void tell_table(Observer& observer, const Trace& trace, const std::vector<double>& seconds, std::string_view heading,
                const std::function<std::string(const Node&)>& name_of_node, size_t limit = SIZE_MAX) {
  struct Row {
    std::string name;
    double seconds = 0;
    Work work;
  };
  std::vector<Row> rows;
  size_t width = heading.size();
  for (size_t node = 0; node < seconds.size(); ++node) {
    const std::string name = name_of_node(trace.nodes[node]);
    const auto known = std::ranges::find(rows, name, &Row::name);
    Row& row = known != rows.end() ? *known : rows.emplace_back(Row{name});
    row.seconds += seconds[node];
    row.work += work_of(trace, trace.nodes[node]);
    width = std::max(width, name.size());
  }
  std::ranges::sort(rows, std::greater(), &Row::seconds);
  rows.resize(std::min(rows.size(), limit));

  const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  observer.note("");
  observer.note(fmt::format("{:<{}}  nodes         ms   share  GFLOP/s   GB/s", heading, width));
  for (const Row& row : rows) {
    const auto rate = [&](int64_t amount) {
      return amount > 0 && row.seconds > 0 ? fmt::format("{:.0f}", static_cast<double>(amount) / row.seconds / 1e9)
                                           : "";
    };
    observer.note(fmt::format("{:<{}} {:6} {:10.3f} {:6.1f}% {:>8} {:>6}", row.name, width, row.work.nodes,
                              1e3 * row.seconds, 100 * row.seconds / total, rate(row.work.flops),
                              rate(row.work.bytes)));
  }
}

// The Trace Event Format: complete events, which nest by their times, in microseconds.
std::string chrome_trace(const Trace& trace, const std::deque<Profiler::Run>& runs) {
  Json events = Json::array();
  const auto add = [&](std::string_view name, std::string_view category, double begin, double end,
                       const Json& arguments) {
    const auto microseconds = [](double seconds) { return std::round(1e9 * seconds) / 1e3; };
    events.push_back({{"name", name},
                      {"cat", category},
                      {"ph", "X"},
                      {"pid", 0},
                      {"tid", 0},
                      {"ts", microseconds(begin)},
                      {"dur", microseconds(end - begin)},
                      {"args", arguments}});
  };
  for (const Profiler::Run& run : runs) {
    add("step", "step", run.front().begin, run.back().end, {{"nodes", std::ssize(run)}});
    for (int64_t i = 0; i < std::ssize(run); ++i) {
      const Node& node = trace.nodes[i];
      const Work work = work_of(trace, node);
      add(name_of(node.op), node.phase, run[i].begin, run[i].end,
          {{"node", i}, {"sizes", sizes_of(trace, node)}, {"flops", work.flops}, {"bytes", work.bytes}});
    }
  }
  return json_text({{"displayTimeUnit", "ms"}, {"traceEvents", events}}) + "\n";
}

}  // namespace

SettingSpec profile_setting() {
  return {"profile", SettingSpec::Type::flag, SettingSpec::Role::launch,
          fmt::format("Print the time of each op at the end, and write the Chrome trace {}", trace_name)};
}

std::unique_ptr<Profiler> open_profiler(Settings& settings, const Session& session) {
  if (!settings.flag("profile")) return nullptr;
  if (session.backend->asynchronous()) {
    throw Shared<InputError>(
        "--profile times ops on the CPU, and this runs on a GPU. Run it with --no-graphs under `nsys profile`, where "
        "NVTX ranges name the step and its phases; or give --device cpu.");
  }
  return std::make_unique<Profiler>(*session.backend, steps_kept);
}

void report_profile(const Profiler& profiler, const Trace& trace, const Session& session,
                    const std::filesystem::path& folder) {
  if (session.world.ranks().rank != 0) return;
  Observer& observer = session.observer;
  const std::deque<Profiler::Run>& runs = profiler.runs();
  if (runs.empty()) return observer.note("profile no step was left to run");

  const std::vector<double> seconds = median_seconds(runs);
  observer.note(fmt::format("profile {:.3f} ms a step in {} nodes, each the median of {} step{}",
                            1e3 * std::accumulate(seconds.begin(), seconds.end(), 0.0), seconds.size(), runs.size(),
                            runs.size() == 1 ? "" : "s"));
  tell_table(observer, trace, seconds, "phase", [](const Node& node) { return node.phase; });
  tell_table(observer, trace, seconds, "op", [](const Node& node) { return std::string(name_of(node.op)); });
  tell_table(
      observer, trace, seconds, "slowest sizes",
      [&](const Node& node) { return fmt::format("{} {}", name_of(node.op), sizes_of(trace, node)); }, sizes_shown);

  const std::filesystem::path path = folder / trace_name;
  try {
    Outputs out("folder", {{path, file_starts_with(std::string(trace_start))}});
    out[0].write(chrome_trace(trace, runs));
    out.commit();
    observer.note("");
    observer.note(fmt::format("the trace is in {}, for Perfetto or chrome://tracing", path.string()));
  } catch (const std::runtime_error& error) {  // The run's own results are still to come.
    observer.warn(fmt::format("the trace is not saved: {}", error.what()));
  }
}

}  // namespace tacit
