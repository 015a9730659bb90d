#include "commands/train/ladder.h"

#include <fmt/core.h>

#include <algorithm>

#include "commands/train/start.h"
#include "dist/together.h"
#include "methods/ladder/runs.h"
#include "run/config_file.h"
#include "run/run_log.h"
#include "run/same_data.h"
#include "run/scored_set.h"
#include "weights/pixel_choice.h"
#include "weights/stem.h"
#include "weights/traced_trunk.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// Below this, an image is taken to be cropped to its subject already.
constexpr int smallest_side_with_a_margin = 160;

Checkpoint trunk_alone(const Checkpoint& source) {
  Checkpoint trunk{.model = source.model};
  trunk.model.head = trunk.model.predictor = trunk.model.classifier = {};
  trunk.model.output = ModelSpec::Output::trunk;
  for (const auto& [name, shape] : TracedTrunk(Model(trunk.model)).tensors()) {
    if (const auto found = source.tensors.find("encoder." + name); found != source.tensors.end()) {
      trunk.tensors.insert(*found);
    }
  }
  return trunk;
}

Embedder embedder_of(const Session& session, const Checkpoint& weights) {
  Settings none(embedder_settings());
  return {session, none, weights};
}

Recipe images_of(const Method& method, Settings& flags, const Splits& data, Communicator& world) {
  Recipe recipe{};
  together(world, [&] { recipe = method.resolve(flags, data, world.ranks()); });
  require_same_images(world, {recipe.labelled, recipe.data.val}, "--labeled or --subset");
  return recipe;
}

// With --small, the network's flags are the student's.
Settings flags_of_the_start(Settings flags) {
  if (flags.flag("small")) flags.forget("arch-options");
  return flags;
}

StartingWeights weights_in_init(Settings& flags, Communicator& world, Observer& observer) {
  Settings own = flags_of_the_start(flags);
  StartingWeights start = load_starting_weights(own, "init", world, observer);
  flags.resolve_as("init", own.path("init"));
  if (world.ranks().count > 1) broadcast(world, start.run.tensors);
  return start;
}

// A run keeps its first --minutes.
SettingTexts identity_of(Settings settings) {
  settings.resolve_given();
  settings.forget("minutes");
  return settings.identity();
}

std::string line_of(const Rung& rung) {
  const std::string score = rung.top1        ? fmt::format("{:5.1f}% of {} labels", *rung.top1, rung.labels)
                            : rung.agreement ? fmt::format("{:5.1f}% agreement", *rung.agreement)
                                             : "     -";
  return fmt::format("{:12}{:23}{:>10}  {}: {}", rung.name, score, duration_in_words(rung.seconds),
                     rung.taken ? "taken" : "not taken", rung.reason);
}

}  // namespace

Network::Network(std::string name, const Session& session, const Checkpoint& source, const Pool& pool, Memos& memos)
    : name(std::move(name)),
      weights(trunk_alone(source)),
      embedder(embedder_of(session, weights)),
      store(this->name + "-pool", embedder, pool.images, memos) {}

Ladder::Ladder(Settings& flags, const Splits& data, double seconds, Watchdog& world, Observer& observer)
    : flags(flags),
      world(world),
      observer(observer),
      seed(flags.integer("seed", 0)),
      path(flags.path("logdir")),
      data(data),
      method(learns_from_labels(flags) ? ladder_method() : features_method()),
      recipe(images_of(method, flags, data, world)),
      session(flags, world, observer),
      budget(budget_for(seconds, flags, session)),
      pool(has_classes() ? Pool(data.train, recipe.labelled, seed) : Pool(data.train, seed)),
      memos(path / "rungs", world),
      start_(weights_in_init(flags, world, observer)) {
  record_.start = start_.from_hub ? start_.from_hub->asked.text() : flags.path("init").string();
  if (!is_hub_name(record_.start)) record_.start = fs::absolute(record_.start).lexically_normal();
  broadcast(world, record_.start);
  record_.inputs = fmt::format("{}-{:016x}", start_.fingerprint, pool.images->digest());
  together(world, [&] { give_pixel_settings(flags, *data.train, start_.model()); });
  flags.resolve_given();
  together(world, [&] {
    if (world.ranks().rank != 0) return;
    folder_.emplace(path, Retention{1, 0});
    const std::optional<LadderRecord> earlier = LadderRecord::read(path);
    earlier_ = earlier.value_or(record_);
    require_same_run();
    if (earlier_.rungs.empty()) earlier_ = record_;
    folder_->begin(flags.resolved(), {}, [&] {
      earlier_.write(path);
      keep_scores_with_their_set(path, val().get(), flags, observer);
    });
    if (start_.from_hub) start_.from_hub->keep_in(path);
  });
  for (const std::string& note : recipe.data.notes) observer.note(note);
  observer.note(
      fmt::format("data    {} images{}{}", pool.images->size(),
                  has_classes() ? fmt::format(", {} with a label in {} classes", pool.labelled, classes()) : "",
                  val() ? fmt::format("; {} for validation", val()->size()) : ""));
  observer.note(fmt::format("device  {} ({}), {}", session.backend->name(), session.backend->description(),
                            session.precision_name));
  observer.note(fmt::format("run     {}{}", path.string(), earlier_.rungs.empty() ? "" : ", resumed"));
}

std::string Ladder::difference_from_earlier() const {
  if (const std::optional<Settings> config = settings_in_config(path / "config.json", flags.specs())) {
    const SettingTexts theirs = identity_of(*config), ours = identity_of(flags);
    std::vector<SettingTexts::value_type> differences;
    std::ranges::set_symmetric_difference(theirs, ours, std::back_inserter(differences));
    if (!differences.empty()) return fmt::format("a run with another --{}", differences.front().first);
  }
  if (!earlier_.inputs.starts_with(start_.fingerprint)) return "a run that started from " + earlier_.start;
  return earlier_.inputs == record_.inputs ? "" : "a run on other images or labels";
}

void Ladder::require_same_run() const {
  std::error_code absent;
  if (!fs::exists(path / LadderRecord::file_name(), absent)) {
    for (const fs::path& ours :
         {latest_checkpoint_in(path), memos.folder(), path / RunLog::scores_file, path / RunLog::metrics_file}) {
      if (fs::exists(ours, absent))
        refuse_logdir(path, fmt::format("a {} that this command did not write", ours.filename().string()));
    }
    if (!saved_steps(path).empty()) refuse_logdir(path, "another run's checkpoints");
    return;
  }
  const std::string other = difference_from_earlier();
  if (!other.empty() && !earlier_.rungs.empty()) refuse_logdir(path, other);
  if (!other.empty()) fs::remove_all(memos.folder());  // A launch that came to no rung has left only features.
  if (!earlier_.rungs.empty() && !fs::exists(memos.folder(), absent)) {
    throw InputError(
        fmt::format("--logdir {} has lost its rungs/ folder, so it cannot be resumed. Its model is still "
                    "there for --load. Choose another folder to train again.",
                    path.string()));
  }
}

const Session& Ladder::alone() {
  if (world.ranks().count == 1) return session;
  Settings own = flags;
  return alone_ ? *alone_ : alone_.emplace(own, single_, quiet_);
}

std::shared_ptr<Network> Ladder::starting_network(int64_t images, double share) {
  Checkpoint start = std::move(start_.run);
  ModelSpec model = start.model;
  const Planning::Budget part{budget.seconds * share, budget.gflop * share, budget.gpu};
  const ImageSize fitting = affordable_size(model, images, part), typical = data.train->typical_size();
  model.image_size = {static_cast<int>(memos.decide("height", fitting.height)),
                      static_cast<int>(memos.decide("width", fitting.width))};
  if (std::min(typical.height, typical.width) < smallest_side_with_a_margin && !is_small(model.image_size)) {
    model.resize.crop = 1;
  }
  Settings own = flags_of_the_start(flags);
  together(world, [&] {
    model.pixels = {};  // The flags say all of it.
    model.full_range = false;
    override_input(model, own);
    take_input_of(model, start);
    check_other_images(recipe, model, flags, observer);
  });
  tell_pixels(model, observer);
  observer.note(fmt::format("model   {}{}", model.description(),
                            model.output == ModelSpec::Output::trunk ? "" : "; its trunk alone"));
  return std::make_shared<Network>("start", session, start, pool, memos);
}

Matrix Ladder::features_of(const Network& network) const {
  Features features = network.store.first(sample);
  if (best.network && !std::ranges::equal(features.indices, best.network->store.readable(sample))) {
    throw InputError("some images could be read at first and cannot now, or the reverse. Choose another --logdir.");
  }
  return {features.width, std::move(features.values)};
}

Folds Ladder::folds() const {
  std::vector<int> labels;
  for (const int64_t position : best.network->store.readable(std::min(sample, pool.labelled))) {
    labels.push_back(pool.images->label(position));
  }
  const auto members = members_of_classes(labels, classes());
  if (const auto empty = std::ranges::find_if(members, &std::vector<int64_t>::empty); empty != members.end()) {
    throw Shared<InputError>(fmt::format("no labelled image of the class \"{}\" can be read. See `tacit check`.",
                                         recipe.classes[empty - members.begin()]));
  }
  return {std::move(labels), classes()};
}

// A rung that an earlier launch has recorded is not saved again, as that launch's model may be a later one.
void Ladder::offer(Rung rung, Candidate candidate) {
  rung.top1 = candidate.outcomes.top1();
  rung.labels = candidate.outcomes.scored();
  together(world, [&] {
    const size_t at = record_.rungs.size();
    if (at >= earlier_.rungs.size() || (earlier_.rungs[at].name == rung.name && earlier_.rungs[at].taken == rung.taken))
      return;
    throw InputError(
        fmt::format("{} no longer fits {}, so the run cannot be resumed. Its model is still there for --load. "
                    "Choose another --logdir to train again.",
                    memos.folder().string(), LadderRecord::file_name()));
  });
  observer.note("rung    " + line_of(rung));
  if (rung.taken) best = std::move(candidate);
  record_.rungs.push_back(rung);
  if (!folder_ || record_.rungs.size() <= earlier_.rungs.size()) return;
  if (rung.taken) publish(false);
  record_.write(path);
}

void Ladder::end(const std::string& reason) {
  record_.ending = reason;
  if (folder_ && (earlier_.ending.empty() || !fs::exists(latest_checkpoint_in(path)))) {
    publish(true);
    record_.write(path);
  }
  barrier(world);
  observer.note(fmt::format("ladder  from {}; each score is on labels that the rung did not train on", record_.start));
  for (const Rung& rung : record_.rungs)
    observer.note((&rung == record_.kept() ? "   kept " : "        ") + line_of(rung));
  observer.note("        it ends here, as " + reason);
}

void Ladder::publish(bool finished) const {
  Checkpoint run = best.network->weights;
  run.method = method.name;
  run.step = std::ssize(record_.rungs);
  run.settings = flags.identity();
  run.data = fmt::format("{:016x}", data.train->fingerprint());
  run.init = start_.fingerprint;
  run.finished = finished;
  if (best.fit) {
    run.classes = recipe.classes;
    run.model.classifier = classifier_head(classes());
    run.model.output = ModelSpec::Output::logits;
    run.tensors["encoder.classifier.weight"] = best.fit->head().weight.array();
    run.tensors["encoder.classifier.bias"] = Array::of({classes()}, best.fit->head().bias);
  }
  folder_->save(std::move(run), {});
  if (record_.rungs.size() == 1 && !finished) {
    observer.note(fmt::format("        a first model is saved in {}", latest_checkpoint_in(path).string()));
  }
}

void Ladder::log(const Scores& scores) const {
  const int64_t step = std::ssize(record_.rungs);
  if (folder_) RunLog(path, {"loss"}, step).add(scores, step);
}

}  // namespace tacit
