#include "commands/report/ladder.h"

#include <fmt/core.h>

#include <algorithm>

#include "commands/report/html.h"
#include "methods/planning.h"

namespace tacit {
namespace {

std::string as_sentence(const std::string& phrase) { return phrase.ends_with('.') ? phrase : phrase + "."; }

}  // namespace

std::string ladder_headline(const LadderRecord& ladder, const std::string& notes) {
  const Rung* kept = ladder.kept();
  if (kept == nullptr) return html::verdict("", "No rung has been kept yet.", "", notes);
  std::string evidence;
  if (kept->top1) {
    evidence = fmt::format("It was right on {:.1f}% of {} that it did not train on. ", *kept->top1,
                           html::counted(kept->labels, "label"));
  }
  if (!kept->reason.empty()) evidence += as_sentence("Why it was kept: " + kept->reason);
  return html::verdict("good", as_sentence("Kept: " + kept->what), evidence, notes);
}

std::string ladder_section(const LadderRecord& ladder) {
  const auto any = [&](std::optional<double> Rung::*figure) {
    return std::ranges::any_of(ladder.rungs, [&](const Rung& rung) { return (rung.*figure).has_value(); });
  };
  const bool scored = any(&Rung::top1), compared = any(&Rung::agreement);
  std::string rows =
      fmt::format("<tr><th>Rung{}{}<th class=n>Time<th>Outcome\n", scored ? "<th class=n>Top-1<th class=n>Labels" : "",
                  compared ? "<th class=n>Agreement" : "");
  for (const Rung& rung : ladder.rungs) {
    const auto cell = [](const std::optional<double>& percent) {
      return percent ? fmt::format("<td class=n>{:.1f}%", *percent) : "<td class=n>–";
    };
    const bool kept = &rung == ladder.kept();
    rows += fmt::format("<tr{}><td><b>{}</b><br><span>{}</span>", kept ? " class=kept" : "", html::escaped(rung.name),
                        html::escaped(rung.what));
    if (scored) rows += cell(rung.top1) + "<td class=n>" + (rung.top1 ? html::grouped(rung.labels) : "–");
    if (compared) rows += cell(rung.agreement);
    const std::string_view outcome = rung.taken ? "replaced later" : "not taken";
    rows += fmt::format("<td class=n>{}<td><b>{}</b><br><span>{}</span>\n", duration_in_words(rung.seconds),
                        kept ? "kept" : outcome, html::escaped(rung.reason));
  }

  std::string lead = "What was tried, in order.";
  if (!ladder.start.empty()) lead += as_sentence(" It started from " + ladder.start);
  if (scored) lead += " Each top-1 is on labels that the rung did not train on.";
  if (compared) lead += " Agreement is with the best rung before it, on images without a label.";
  const std::string ending = ladder.ending.empty() ? "The climb has not ended: it is still running, or was interrupted."
                                                   : as_sentence("Why it ended: " + ladder.ending);
  return html::section(
      "The ladder", lead,
      fmt::format("<div class=\"card wide\"><table class=rungs>{}</table>{}</div>\n", rows, html::footnote(ending)));
}

}  // namespace tacit
