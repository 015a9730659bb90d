#include "tools/cli/report.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "tools/cli/command.h"
#include "train/exchange/pair_files.h"
#include "train/monitor/report.h"

namespace tacit::cli {
namespace {

namespace fs = std::filesystem;

int run_report(Settings& settings, Communicator& world) {
  Console console(world.ranks());
  together(world, [&] {
    if (world.ranks().rank != 0) return;
    const fs::path run = settings.path("run"), out = settings.given("out") ? settings.path("out") : report_in(run);
    if (std::error_code absent; !fs::is_directory(run, absent)) {
      throw InputError(fmt::format("report needs a run folder{}. Name the --logdir of a training.",
                                   run.empty() ? "" : fmt::format(", and {} is not one", run.string())));
    }
    const fs::path data = settings.path("data"), pairs = !data.empty() && holds_pairs(data) ? data : "";
    const JsonValue verdict =
        report_alone(settings, console, run, data == pairs ? Splits() : open_data(settings), out, pairs);
    if (settings.flag("json")) fmt::print("{}\n", to_json({{"report", out.string()}, {"verdict", verdict}}));
  });
  return 0;
}

}  // namespace

JsonValue report_alone(Settings settings, Console& console, const fs::path& run, const Splits& data,
                       const fs::path& out, const fs::path& pairs) {
  SingleProcess alone;
  const Session session(settings, alone, console);
  Outputs file("--out", {report_file(out)});
  const std::optional<Reading> reading = write_report(session, run, data, file, pairs);
  console.note(fmt::format("the report is in {}", out.string()));
  return reading ? JsonValue(name_of(reading->verdict)) : nullptr;
}

Command report_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"report", "Write one HTML page about a run",
          "  tacit report runs/v2\n"
          "  tacit report runs/v2 --data moved-photos/ --out v2.html",
          joined({{{.name = "run", .type = path, .role = launch, .help = "A run folder", .positional = true},
                   {"out", path, launch, "The page; default: report.html in the run folder"},
                   {"data", path, launch, "The images or pairs to show; default: the run's own"}},
                  device_settings(),
                  loader_settings(),
                  {json_setting()}}),
          run_report};
}

}  // namespace tacit::cli
