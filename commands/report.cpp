#include "commands/report.h"

#include <fmt/core.h>

#include "data/pairs/pair_files.h"
#include "dist/together.h"

namespace tacit {
namespace {

ReportResult report(Settings& settings, Observer& observer, const std::optional<Method>& method) {
  ReportRequest request{.run = settings.path("run"), .method = method};
  if (std::error_code absent; !std::filesystem::is_directory(request.run, absent)) {
    throw InputError(fmt::format("report needs a run folder{}. Name the --logdir of a training.",
                                 request.run.empty() ? "" : fmt::format(", and {} is not one", request.run.string())));
  }
  if (settings.given("data") && holds_pairs(settings.path("data"))) {
    request.pairs = settings.path("data");
  } else if (settings.given("data")) {
    request.data = open_data(settings);
  }
  return report_on(request, settings.given("out") ? settings.path("out") : report_in(request.run), settings, observer);
}

}  // namespace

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
                  loader_settings()})};
}

ReportResult report_on(const ReportRequest& request, const std::filesystem::path& out, Settings settings,
                       Observer& observer) {
  SingleProcess alone;
  const Session session(settings, alone, observer);
  Outputs file("--out", {report_file(out)});
  const ReportPage page = report_page(session, request);
  file[0].write(page.html);
  file.commit();
  observer.note(fmt::format("the report is in {}", out.string()));
  return {out, page.verdict};
}

ReportResult run_report(Settings& settings, Communicator& world, Observer& observer,
                        const std::optional<Method>& method) {
  ReportResult result;
  together(world, [&] {
    if (world.ranks().rank == 0) result = report(settings, observer, method);
  });
  return result;
}

}  // namespace tacit
