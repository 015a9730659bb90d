#include "methods/identity/scorer.h"

#include "dist/together.h"
#include "evaluate/open_images.h"
#include "methods/evaluation.h"
#include "methods/identity/protocol.h"
#include "run/reading_settings.h"

namespace tacit {
namespace {

// The run's --val, or else the validation split of its --data.
DatasetPtr own_validation_set(Evaluation& evaluation) {
  const SettingTexts& recorded = evaluation.run().settings();
  evaluation.settings.inherit(recorded, "the run's", reading_settings());
  if (recorded.contains("val")) return evaluation.open_set(recorded.at("val"), "the run's --val");
  if (recorded.contains("data")) {
    const Session& session = evaluation.session;
    const Splits data =
        open_images(recorded.at("data"), "the run's --data", evaluation.settings, session.world, session.observer);
    if (data.val) return data.val;
  }
  throw Shared<InputError>("the run in --load had no --val to score on. Give one.");
}

}  // namespace

Scorer identity_scorer(Evaluation& evaluation, const Checkpoint& /*first*/) {
  const Session& session = evaluation.session;
  if (evaluation.sets.empty()) {  // The run's own queries and pairs belong to its own --val.
    evaluation.sets.push_back({{"val"}, own_validation_set(evaluation)});
    evaluation.settings.inherit(evaluation.run().settings(), "the run's", {"query", "pairs", "mirror"});
  }
  std::vector<IdentityProtocol> protocols;
  std::vector<std::string> notes;
  together(session.world, [&] {
    for (const Evaluation::Set& set : evaluation.sets) protocols.emplace_back(evaluation.settings, set.images, notes);
  });
  for (const std::string& note : notes) session.observer.note(note);

  return [&evaluation, &session, protocols](Checkpoint run) {
    const Head head = run.model.head;
    const Embedder embedder(session, evaluation.settings, std::move(run), evaluation.images(), head);
    const auto embed = [&](const DatasetPtr& images, const ViewRecipe& view) {
      return embedder.extractor(images, view).run();
    };
    for (size_t i = 0; i < protocols.size(); ++i) {
      evaluation.sets[i].count = protocols[i].gallery()->size();
      evaluation.sets[i].scores = protocols[i].score(session, embedder.model().centre_view(), embed);
    }
  };
}

}  // namespace tacit
