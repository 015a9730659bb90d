#include "methods/identity/scorer.h"

#include "dist/together.h"
#include "methods/evaluation.h"
#include "methods/identity/protocol.h"

namespace tacit {

Scorer identity_scorer(Evaluation& evaluation, const Checkpoint& /*first*/) {
  const Session& session = evaluation.session;
  if (evaluation.sets.empty()) {  // The run's own queries and pairs belong to its own --val.
    const SettingTexts& recorded = evaluation.run().settings();
    if (!recorded.contains("val")) throw Shared<InputError>("the run in --load had no --val to score on. Give one.");
    evaluation.sets.push_back({{"val"}, evaluation.open_set(recorded.at("val"), "the run's --val")});
    evaluation.settings.inherit(recorded, "the run's", {"query", "pairs", "mirror"});
  }
  std::vector<IdentityProtocol> protocols;
  std::vector<std::string> notes;
  together(session.world, [&] {
    for (const Evaluation::Set& set : evaluation.sets) protocols.emplace_back(evaluation.settings, set.images, notes);
  });
  for (const std::string& note : notes) session.observer.note(note);

  return [&evaluation, &session, protocols](Checkpoint run) {
    const Head head = run.model.head;
    const Embedder embedder(session, evaluation.settings, std::move(run), head);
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
