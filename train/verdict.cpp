#include "train/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "io/output_file.h"
#include "run/curves.h"
#include "run/migrations.h"

namespace tacit {
namespace {

constexpr std::array<std::string_view, 8> names{"undecided", "learning",         "no_better", "not_learning",
                                                "collapsed", "identical_images", "worse",     "drifted"};
constexpr std::string_view file_name = "health.csv";
constexpr std::string_view header =
    "step,loss,chance_loss,spread,effective_rank,images,distinct,verdict,kept,score,bar,target_variety\n";

constexpr double below_chance = 0.98;  // A loss counts as lower than chance from this share of it down.

constexpr double score_noise = 2;  // Points.
constexpr double least_kept = 0.5;
constexpr double least_variety = 1.2;

// A low loss is no proof against it: a network that moves fast enough tells its newest keys from the older ones.
// A loss at chance is evidence for it, and then less is needed.
bool has_collapsed(const HealthCheck& now, const Expectations& expected) {
  if (expected.chance_is_collapse && expected.overdue && now.at_chance()) return true;
  const bool gained = now.score > now.bar + score_noise && !now.at_chance();  // Few classes need few directions.
  if (now.has_one_target() && !gained) return true;
  Diversity least = now.at_chance() ? Diversity{0.1, 5} : Diversity{0.03, 3};
  const auto lower = [](double& limit, double to) { limit = std::min(limit, to); };
  lower(least.effective_rank, static_cast<double>(now.images - 1) / 3);
  if (expected.classes > 0) lower(least.effective_rank, static_cast<double>(expected.classes) / 3);
  if (gained) least.effective_rank = 0;
  if (expected.untrained != nullptr) {  // Plain data starts under those limits, so a collapse is also a fall.
    lower(least.spread, expected.untrained->features.spread / 2);
    lower(least.effective_rank, expected.untrained->features.effective_rank / (now.at_chance() ? 1 : 2));
  }
  return now.features.spread <= least.spread || now.features.effective_rank < least.effective_rank;
}

Verdict by_loss(const HealthCheck& check, const Expectations& expected) {
  if (check.at_chance()) return expected.overdue ? Verdict::not_learning : Verdict::undecided;
  return std::isnan(check.loss + check.chance_loss) ? Verdict::undecided : Verdict::learning;
}

Verdict of_a_fall(const HealthCheck& check) {
  return check.score < check.bar - score_noise ? Verdict::worse : Verdict::no_better;
}

Verdict against_start(const HealthCheck& check, const Expectations& expected) {
  if (check.score < check.bar) return of_a_fall(check);
  if (check.score > check.bar + score_noise) return Verdict::learning;
  if (!std::isnan(check.score + check.bar)) return by_loss(check, expected);
  if (expected.scored || std::isnan(check.kept)) return Verdict::undecided;
  return check.kept < least_kept ? Verdict::drifted : by_loss(check, expected);
}

// How the run stands to its start, as a sentence and a space. Empty if nothing is known.
std::string comparison_in(const HealthCheck& check) {
  if (!std::isnan(check.score + check.bar)) {
    return fmt::format("It scores {:.1f}%, and its start {:.1f}%. ", check.score, check.bar);
  }
  if (std::isnan(check.kept)) return "";
  return fmt::format("It keeps {:.0f}% of the nearest neighbours that its start gave. ", 100 * check.kept);
}

std::string cell(double value) { return std::isfinite(value) ? fmt::format("{:.6g}", value) : ""; }

}  // namespace

bool HealthCheck::at_chance() const { return loss > below_chance * chance_loss; }

bool HealthCheck::has_one_target() const { return target_variety < least_variety; }

std::string name_of(Verdict verdict) { return std::string(names.at(static_cast<size_t>(verdict))); }

Verdict judge(const HealthCheck& check, const Expectations& expected) {
  if (check.images == 0) return check.score < check.bar ? Verdict::learning : Verdict::worse;
  // An untrained network keeps different images apart, so there the features show what the data is.
  if (const HealthCheck* first = check.step == 0 ? &check : expected.untrained) {
    if (first->features.distinct <= std::max<int64_t>(first->images / 20, 1)) return Verdict::identical_images;
  }
  if (check.step == 0) return Verdict::undecided;
  if (has_collapsed(check, expected)) return Verdict::collapsed;
  if (expected.pretrained) return against_start(check, expected);
  const Verdict verdict = by_loss(check, expected);
  return verdict == Verdict::learning && check.score < check.bar ? of_a_fall(check) : verdict;
}

std::string in_words(std::string metric) {
  std::ranges::replace(metric, '_', '-');
  return metric;
}

Explanation explain_verdict(const HealthCheck& check, const std::string& metric) {
  const std::string features = fmt::format("The features have a spread of {:.2g} and an effective rank of {:.1f}",
                                           check.features.spread, check.features.effective_rank);
  const std::string loss = std::isnan(check.loss + check.chance_loss)
                               ? ""
                               : fmt::format("The {} is {:.2f}, where guessing gives {:.2f}. ", in_words(metric),
                                             check.loss, check.chance_loss);
  const std::string evidence = fmt::format("{}{}{}.", comparison_in(check), loss, features);
  const std::string after_a_fall =
      std::isnan(check.kept)
          ? "Train for longer, or start from pretrained weights with --init."
          : "Use the starting weights as they are, or start again with --adapt gentle and a lower --lr.";
  switch (check.verdict) {
    case Verdict::learning: return {"The run is learning.", evidence};
    case Verdict::no_better: return {"The run is no better than its start.", evidence, after_a_fall};
    case Verdict::worse: return {"The run is worse than its start.", evidence, after_a_fall};
    case Verdict::drifted:
      return {"The run has lost much of what its start knew, and may be worse.", evidence,
              "Score both on a few labelled images with `tacit knn`. " + after_a_fall};
    case Verdict::not_learning:
      return {"The run is not learning.", evidence,
              "Start again with another --lr, three times higher or lower, or from pretrained weights with --init. "
              "`tacit check` shows whether the images and their views can be told apart."};
    case Verdict::collapsed:
      return {check.has_one_target() ? "The targets have collapsed." : "The features have collapsed.",
              check.has_one_target()
                  ? fmt::format("Whatever the loss says, the teacher gives all images much the same one. {}.", features)
                  : features + ": whatever the loss says, they lie near one point or along a few directions.",
              "Start again with a tenth of the --lr, in a new --logdir."};
    case Verdict::identical_images:
      return {"The images are identical, or nearly all are copies of a few.",
              fmt::format("A sample of {} has {} distinct, so there is nothing to learn from.", check.images,
                          check.features.distinct),
              "`tacit check` lists the duplicates. Train on images that differ."};
    case Verdict::undecided: break;
  }
  if (check.step > 0 && !std::isnan(check.kept) && std::isnan(check.score + check.bar)) {
    return {"It is not known whether the run is better than its start.", evidence,
            "Score both on labelled images, with `tacit eval`."};
  }
  return {
      "It is too early to tell whether the run is learning.",
      fmt::format("{}{}{}, so they have not collapsed.", comparison_in(check), check.at_chance() ? loss : "", features),
      "Train for longer."};
}

std::vector<HealthCheck> read_health(const std::filesystem::path& run, int64_t last_step) {
  std::vector<HealthCheck> checks;
  std::ifstream file(run / file_name);
  for (std::string line; std::getline(file, line);) {
    std::vector<std::string_view> cells = cells_of(line);
    first_format::upgrade_health_row(cells);
    const auto name = cells.size() == 12 ? std::ranges::find(names, cells[7]) : names.end();
    if (name == names.end()) continue;
    const auto count = [&](size_t column) {
      const double value = number_in(cells[column]);
      return value >= 0 && value < 0x1p53 ? static_cast<int64_t>(value) : -1;
    };
    if (count(0) < 0 || count(0) > last_step) continue;
    checks.push_back({.step = count(0),
                      .loss = number_in(cells[1]),
                      .chance_loss = number_in(cells[2]),
                      .images = count(5),
                      .features = {number_in(cells[3]), number_in(cells[4]), count(6)},
                      .kept = number_in(cells[8]),
                      .score = number_in(cells[9]),
                      .bar = number_in(cells[10]),
                      .verdict = static_cast<Verdict>(name - names.begin()),
                      .target_variety = number_in(cells[11])});
  }
  return checks;
}

void write_health(const std::filesystem::path& run, const std::vector<HealthCheck>& checks) {
  std::string text(header);
  for (const HealthCheck& r : checks) {
    text += fmt::format("{},{},{},{},{},{},{},{},{},{},{},{}\n", r.step, cell(r.loss), cell(r.chance_loss),
                        cell(r.features.spread), cell(r.features.effective_rank), r.images, r.features.distinct,
                        name_of(r.verdict), cell(r.kept), cell(r.score), cell(r.bar), cell(r.target_variety));
  }
  AtomicFile file(run / file_name);
  file.write(text);
  file.commit();
}

}  // namespace tacit
