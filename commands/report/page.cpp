#include "commands/report/page.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "commands/report/chart.h"
#include "commands/report/html.h"
#include "commands/report/ladder.h"
#include "run/run_log.h"

namespace tacit {
namespace {

using html::escaped;
using html::tile;

class Page : Findings {
 public:
  using Findings::Findings;

  std::string verdict_name() const { return checks.empty() ? "" : name_of(checks.back().verdict); }

  std::string text() const {
    const std::string body = fmt::format("{}<div class=tiles>{}{}</div>\n{}{}{}{}{}{}{}{}", headline(), score_tiles(),
                                         health_tiles(), ladder ? ladder_section(*ladder) : "", accuracy, map, doubts,
                                         charts(), neighbours, views, settings_table());
    return html::page("", std::filesystem::weakly_canonical(run).filename().string(), summary(), body);
  }

 private:
  std::string_view at_first() const { return pretrained() ? "at the start" : "untrained"; }

  std::string summary() const {
    return fmt::format("tacit {} · {}{}{}", ladder && fitted_at_once ? "train" : checkpoint.method,
                       checkpoint.model.description(),
                       fitted_at_once ? "" : " · step " + html::grouped(checkpoint.step),
                       training_images > 0 ? fmt::format(" · {} images", html::grouped(training_images)) : "");
  }

  std::string headline() const {
    std::string notes;
    for (const std::string& remark : remarks) notes += fmt::format("<p class=note>{}</p>", escaped(remark));
    if (!ladder) return fitted_at_once ? notes : verdict(notes);
    return ladder_headline(*ladder, notes) + (checks.empty() ? "" : verdict(""));
  }

  std::string verdict(const std::string& notes) const {
    if (!checkpoint.model.has_trunk() && checks.empty())
      return notes;  // It has a verdict only once it has been scored.
    Explanation text{"There is no verdict.", "The run recorded none, and a new one needs its images."};
    std::string_view tone;
    if (!checks.empty()) {
      const HealthCheck& check = checks.back();
      text = method.explain(check, chance.metric);
      tone = is_warning(check.verdict) ? "bad" : check.verdict == Verdict::learning ? "good" : "";
      if (check.step != checkpoint.step) text.evidence += fmt::format(" That was at step {}.", check.step);
    }
    return html::verdict(tone, text.headline, text.evidence + " " + text.remedy, notes);
  }

  std::string health_tiles() const {
    if (checks.empty() || !checkpoint.model.has_trunk()) return "";
    const HealthCheck &now = checks.back(), &first = checks.front();
    const bool compared = first.step == 0 && now.step > 0;
    const std::string loss = tile(
        in_words(chance.metric), fmt::format("{:.2f}", now.loss),
        std::isnan(now.chance_loss) ? "no chance level yet" : fmt::format("guessing gives {:.2f}", now.chance_loss));
    return (std::isnan(now.loss) ? "" : loss) +
           tile("feature spread", fmt::format("{:.2g}", now.features.spread),
                compared ? fmt::format("{:.2g} {}", first.features.spread, at_first())
                         : "0 if all are alike, at most 1") +
           tile("effective rank", fmt::format("{:.1f}", now.features.effective_rank),
                compared ? fmt::format("{:.1f} {}", first.features.effective_rank, at_first()) : "directions in use") +
           (std::isnan(now.kept) ? ""
                                 : tile("neighbours kept", fmt::format("{:.0f}%", 100 * now.kept), "of the start's"));
  }

  std::string score_tiles() const {
    std::string tiles;
    for (const auto& [name, values] : read_scores(run, checkpoint.step)) {
      const auto [step, value] = *values.rbegin();
      std::string context = fitted_at_once ? "of the saved model" : fmt::format("at step {}", step);
      if (step > 0 && step == checkpoint.step && values.contains(0) && !fitted_at_once) {
        context = fmt::format("{:.1f} {}", values.at(0), at_first());
      }
      tiles += tile(name, fmt::format("{:.1f}", value), context);
    }
    return tiles;
  }

  std::string charts() const {
    Curve spread{"feature spread"}, rank{"effective rank"};
    for (const HealthCheck& check : checkpoint.model.has_trunk() ? checks : std::vector<HealthCheck>()) {
      const auto add = [&](Curve& curve, double value) {
        if (!std::isnan(value)) curve.points.push_back({static_cast<double>(check.step), value, value, value});
      };
      add(spread, check.features.spread);
      add(rank, check.features.effective_rank);
    }
    std::vector<Curve> shown = curves;
    std::erase_if(shown, [](const Curve& curve) { return curve.name == "epoch" || curve.name == "steps_per_s"; });
    std::ranges::stable_partition(shown, [](const Curve& curve) { return curve.name == "loss"; });
    for (const Curve& curve : {rank, spread}) {
      if (curve.points.size() > 1) shown.insert(shown.begin() + (shown.empty() ? 0 : 1), curve);
    }
    std::string figures;
    for (const Curve& curve : shown) {
      figures += chart_of(curve, curves_end, curve.name == chance.metric && chance.loss > 0 ? chance.loss : NAN);
    }
    if (figures.empty()) return "";
    return html::section(curves_rung.empty() ? "Curves" : "Curves of the rung " + curves_rung,
                         "By step. Where steps are averaged, the band holds their extremes.",
                         fmt::format("<div class=charts>{}</div>", figures));
  }

  std::string settings_table() const {
    std::string rows;
    for (const auto& [name, value] : settings.resolved()) {
      rows += fmt::format("<div><dt>{}<dd>{}</div>\n", escaped(name), escaped(to_text(value)));
    }
    return html::section("Settings", "As resolved, by the names of their flags.",
                         fmt::format("<dl class=card>{}</dl>", rows));
  }
};

}  // namespace

Output report_file(const std::filesystem::path& path) { return html::page_file(path, ""); }

ReportPage report_page(const Session& session, const ReportRequest& request) {
  const Page page(session, request);
  return {page.text(), page.verdict_name()};
}

}  // namespace tacit
