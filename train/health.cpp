#include "train/health.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "dist/together.h"
#include "run/run_log.h"
#include "train/kept_neighbours.h"
#include "weights/model.h"

namespace tacit {
namespace {

constexpr int64_t least_interval = 100, checks_in_a_run = 20;
constexpr int64_t least_varied_batch = 8;
constexpr int64_t patience_steps = 300;  // At chance, or a tenth of the schedule if that is longer.

// A classifier must also beat its starting trunk's vote, and an error its first baseline. NaN where there is nothing to
// beat.
double bar_for(const Score& first, const Scores& baselines, const std::map<std::string, double>& at_start) {
  const auto start = [&](const std::string& name) { return at_start.contains(name) ? at_start.at(name) : NAN; };
  if (!baselines.empty()) return std::fmin(start(first.name), baselines.front().value);
  return std::fmax(start(first.name), start("knn_" + first.name));
}

void remember(std::deque<double>& recent, const NamedValues& metrics, const std::string& name) {
  const auto found = std::ranges::find(metrics, name, &NamedValues::value_type::first);
  if (found == metrics.end() || !std::isfinite(found->second)) return;
  recent.push_back(as_logged(found->second));  // So that a resumed run has the same.
  if (std::ssize(recent) > health_loss_steps) recent.pop_front();
}

double mean_of_recent(const std::deque<double>& recent) {
  return recent.empty() ? NAN : std::reduce(recent.begin(), recent.end()) / std::ssize(recent);
}

}  // namespace

HealthCheck judged(HealthCheck check, const Recipe& recipe, const std::vector<HealthCheck>& earlier, bool pretrained,
                   bool scored) {
  const int64_t comparable_steps = check.step - recipe.chance.from_step;
  if (recipe.chance.loss > 0 && comparable_steps >= health_loss_steps) check.chance_loss = recipe.chance.loss;
  // A new head has yet to tell images apart, and a small batch has few targets whatever the network.
  if (check.step < least_interval || recipe.batch() < least_varied_batch) check.target_variety = NAN;
  check.verdict =
      judge(check, {.untrained = !earlier.empty() && earlier[0].step == 0 ? earlier.data() : nullptr,
                    .overdue = comparable_steps >= std::max(patience_steps, recipe.schedule.total_steps() / 10),
                    .classes = std::ssize(recipe.classes),
                    .pretrained = pretrained,
                    .scored = scored || !recipe.classes.empty(),
                    .chance_is_collapse = recipe.chance.is_collapse});
  return check;
}

HealthMonitor::HealthMonitor(const Session& session, const Recipe& recipe, const Learner& learner, Run run)
    : session_(session), recipe_(recipe), encoder_(learner.encoder()), run_(std::move(run)) {
  if (run_.folder.empty()) return;
  if (recipe.data.train && encoder_ != nullptr) sample_ = fixed_sample(session, recipe.data.train, health_sample_size);
  if (sample_ && sample_->size() < 2) sample_ = nullptr;
  if (session.world.ranks().rank == 0) {
    for (const auto& [name, values] : read_scores(run_.folder, 0)) start_scores_[name] = values.at(0);
    if (run_.first_step > 0) checks_ = read_health(run_.folder, run_.first_step);
    recent_losses_ = read_last_values(run_.folder, recipe.chance.metric, run_.first_step, health_loss_steps);
    recent_varieties_ = read_last_values(run_.folder, variety_metric, run_.first_step, health_loss_steps);
  }
  checks_ = gather(session.world, checks_);
}

void HealthMonitor::observe(const Progress& progress) {
  last_step_ = progress.last_step;
  remember(recent_losses_, progress.metrics, recipe_.chance.metric);
  remember(recent_varieties_, progress.metrics, variety_metric);
}

bool HealthMonitor::due(int64_t step) const {
  if (!sample_) return false;
  const int64_t interval = std::max(least_interval, recipe_.schedule.total_steps() / checks_in_a_run);
  if (step >= interval) return step % interval == 0;
  return step % least_interval == 0 && std::has_single_bit(static_cast<uint64_t>(step / least_interval));
}

void HealthMonitor::catch_up() {
  if (is_behind()) look_at(0, run_.start);
  run_.start = {};
}

void HealthMonitor::look(int64_t step) {
  if (sample_) look_at(step, encoder_->state->read());
}

void HealthMonitor::look_at(int64_t step, const NamedArrays& weights) {
  // Few rows at a time, as the step's memory is still taken.
  const int64_t rows = std::min<int64_t>(32, recipe_.batch() / session_.world.ranks().count);
  const Model model(recipe_.model);
  const auto encoder = std::make_shared<FrozenEncoder>(*session_.backend, session_.precision, model, Head(), weights);
  const Features features = gather_features(
      session_.world,
      FeatureExtractor(session_, encoder, model.centre_view(), sample_, model.rows_at_once(rows)).run());
  HealthCheck check{.step = step, .images = features.rows(), .features = diversity_of(features)};
  check.loss = step > 0 ? mean_of_recent(recent_losses_) : NAN;
  check.target_variety = step > 0 ? mean_of_recent(recent_varieties_) : NAN;
  if (run_.pretrained && session_.world.ranks().rank == 0) {
    if (step == 0) save_neighbours(run_.folder, features);
    check.kept = share_of_neighbours_kept(run_.folder, features);
  }
  record(check);
  if (step != last_step_) speak(false);
}

void HealthMonitor::conclude(int64_t step, const Scores& scores, const Scores& baselines) {
  const bool taken = !checks_.empty() && checks_.back().step == step;
  if (!taken && baselines.empty()) return;
  HealthCheck check = taken ? checks_.back() : HealthCheck{.step = step};
  if (taken) checks_.pop_back();
  if (!scores.empty()) {
    check.score = as_logged(scores.front().value);
    check.bar = bar_for(scores.front(), baselines, start_scores_);
  }
  record(check);
  speak(true);
}

void HealthMonitor::record(const HealthCheck& check) {
  const bool judges = session_.world.ranks().rank == 0, scored = run_.scored && !start_scores_.empty();
  std::vector<HealthCheck> mine;
  if (judges) mine.push_back(judged(check, recipe_, checks_, run_.pretrained, scored));
  checks_.push_back(gather(session_.world, mine).front());
  if (judges) write_health(run_.folder, checks_);
}

void HealthMonitor::speak(bool last) {
  if (session_.world.ranks().rank != 0) return;
  const HealthCheck& now = checks_.back();
  // Early training can dip and recover, so on the way a fault must show twice.
  const bool sure = last || checks_.size() == 1 || checks_[checks_.size() - 2].verdict == now.verdict;
  const auto [headline, evidence, remedy] = run_.explain(now, recipe_.chance.metric);
  const std::string text = fmt::format("{} {}{}{}", headline, evidence, remedy.empty() ? "" : " ", remedy);
  if (is_warning(now.verdict) && sure && std::exchange(warned_of_, now.verdict) != now.verdict) {
    session_.observer.warn(text);
  } else if (last) {
    session_.observer.note("verdict " + text);
  }
}

}  // namespace tacit
