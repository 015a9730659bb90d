#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "dist/together.h"
#include "methods/evaluation.h"

namespace tacit {
namespace {

void check_classes(const Evaluation::Set& set, const std::vector<std::string>& known, Observer& observer) {
  const std::set<std::string> names(known.begin(), known.end());
  std::vector<std::string> unknown;
  std::ranges::copy_if(set.images->classes(), std::back_inserter(unknown),
                       [&](const std::string& name) { return !names.contains(name); });
  if (unknown.size() == set.images->classes().size()) {
    throw Shared<InputError>(
        fmt::format("the set \"{}\" has classes such as \"{}\", and the run has others, such as \"{}\". Give them "
                    "the same names.",
                    set.name, unknown.front(), known.front()));
  }
  if (unknown.empty()) return;
  observer.note(fmt::format("the run does not know {} of the classes of {}, such as \"{}\"; they count as wrong",
                            unknown.size(), set.name, unknown.front()));
}

}  // namespace

Scorer classification_scorer(Evaluation& evaluation, const Checkpoint& first) {
  RecordedRun& own = evaluation.run();
  DatasetPtr voters = evaluation.voters;
  if (!voters && can_score(evaluation.data) && !own.method().readout.learns_from_labels) voters = evaluation.data.train;
  if (evaluation.sets.empty()) {
    const DatasetPtr images = own.scored();
    const bool trained_on = images == own.voters();
    evaluation.sets.push_back({{trained_on ? "train" : "val"}, images});
    // So that none votes on itself.
    if (trained_on && first.model.output != ModelSpec::Output::logits && !voters) voters = images;
  }
  return [&evaluation, &own, voters, checked = false](Checkpoint run) mutable {
    const Classifier classifier(evaluation.session, evaluation.settings, std::move(run), own.method().readout,
                                {voters, [&] { return own.voters(); }}, evaluation.images());
    for (Evaluation::Set& set : evaluation.sets) {
      if (!checked) check_classes(set, classifier.classes(), evaluation.session.observer);
      const Accuracy accuracy = classifier.accuracy_on(set.images);
      set.count = accuracy.all.images;
      set.scores = classifier.scores_of(accuracy);
    }
    checked = true;
  };
}

}  // namespace tacit
