#include "train/recipes/paws_learners.h"

#include "models/heads.h"
#include "train/evaluate/knn.h"

namespace tacit {
namespace {

constexpr int64_t most_stored_values = 1 << 24;  // Of the labelled images' embeddings in a checkpoint.

EmbeddingNetwork network_of(const NeighbourTask& task) {
  EmbeddingNetwork network{[model = task.model, width = task.embedding_width](const Scope& s, const Tensor& images) {
    return embed_pooled(s, model.features(s, images), width, false);
  }};
  if (task.prediction_head) {
    network.predictor = [](const Scope& s, const Tensor& h) { return prediction_head(s / "pred", h); };
  }
  return network;
}

TracedStep with_trust_ratios(decltype(TracedStep::metrics) metrics, const OptimizerUpdate& update) {
  metrics.insert(metrics.end(),
                 {{"trust", update.trust_mean}, {"trust_min", update.trust_min}, {"trust_max", update.trust_max}});
  return {std::move(metrics), update};
}

class NeighbourLearner : public Learner {
 public:
  explicit NeighbourLearner(NeighbourTask task) : task_(std::move(task)) {}

  Scores score(const Session& session) const override { return scores_through(session, head(task_.use_pred), ""); }

  Scores trunk_scores(const Session& session) const override {
    Scores scores = task_.embedding_width > 0 ? scores_through(session, {}, "knn_") : Scores();
    scores.resize(std::min<size_t>(scores.size(), 1));
    return scores;
  }

  // With these, a checkpoint classifies without the labelled images.
  NamedArrays derived_tensors(const Session& session) const override {
    const auto& labelled = task_.labelled.train;
    const int64_t width = task_.embedding_width > 0 ? task_.embedding_width : task_.model.feature_width();
    if (!labelled || labelled->size() * width > most_stored_values) return {};
    const Features all = gather_features(session.world, embeddings(session, labelled, head(false)));
    std::vector<int32_t> labels(all.indices.size());
    std::ranges::transform(all.indices, labels.begin(), [&](int64_t index) { return labelled->label(index); });
    return {{"supports.embeddings", Array::of({all.rows(), all.width}, all.values)},
            {"supports.labels", Array::of({all.rows()}, labels)}};
  }

 private:
  Head head(bool use_pred) const {
    return [width = task_.embedding_width, use_pred](const Scope& s, const Tensor& pooled) {
      return embed_pooled(s, pooled, width, use_pred);
    };
  }

  Features embeddings(const Session& session, const std::shared_ptr<const Dataset>& images, const Head& end) const {
    return FeatureExtractor(session, task_.model, *encoder(), images, task_.score_rows, end).run();
  }

  Scores scores_through(const Session& session, const Head& end, const std::string& prefix) const {
    const auto &labelled = task_.labelled.train, &val = task_.labelled.val;
    if (!labelled) return {};
    const Voters voters(session, embeddings(session, labelled, end), *labelled);
    if (!val) return leave_one_out_accuracy(session, voters, *labelled, voting_among(*labelled)).scores(prefix);
    const Features queries = gather_features(session.world, embeddings(session, val, end));
    return accuracy_of(vote(session, queries, voters, {.k = Voting::everyone}), labelled->classes(), *val)
        .scores(prefix);
  }

  NeighbourTask task_;
};

class PawsLearner final : public NeighbourLearner {
 public:
  PawsLearner(State& state, DType precision, const NeighbourTask& task, const PawsOptions& options,
              const OptimizerOptions& optimizer, StepPrior prior)
      : NeighbourLearner(task),
        paws_(state, network_of(task), precision, options, optimizer),
        classes_(options.supports.total_classes()),
        prior_(std::move(prior)) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    PawsBatch batch{.supports = inputs.views(1), .unlabelled = inputs.views(0)};
    if (prior_) {
      batch.prior = inputs.per_step(DType::f32, {classes_}, [prior = prior_](int64_t step, Array& values) {
        std::memcpy(values.bytes.data(), prior(step).data(), values.bytes.size());
      });
    }
    const PawsStep step = paws_.step(batch, rate);
    return with_trust_ratios({{"loss", step.loss},
                              {"cross_entropy", step.cross_entropy},
                              {"me_max", step.me_max},
                              {"confidence", step.confidence}},
                             step.update);
  }

  const Parameters* encoder() const override { return &paws_.parameters(); }

 private:
  Paws paws_;
  int64_t classes_;
  StepPrior prior_;
};

class SuncetLearner final : public NeighbourLearner {
 public:
  SuncetLearner(State& state, DType precision, const NeighbourTask& task, const SuncetOptions& options,
                const OptimizerOptions& optimizer, std::optional<int64_t> supervised_steps)
      : NeighbourLearner(task),
        suncet_(state, network_of(task), precision, options, optimizer),
        supervised_steps_(supervised_steps) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    if (!supervised_steps_) {
      const SuncetStep step = suncet_.step({.supports = inputs.views()}, rate);
      return with_trust_ratios({{"loss", step.loss}, {"accuracy", 100 * step.accuracy}}, step.update);
    }
    const Tensor weight = inputs.per_step([end = *supervised_steps_](int64_t step) { return step < end ? 1. : 0.; });
    const SuncetStep step = suncet_.step({inputs.views(1), inputs.views(0), weight}, rate);
    return with_trust_ratios({{"loss", step.loss},
                              {"suncet", step.supervised},
                              {"simclr", step.contrastive},
                              {"accuracy", 100 * step.accuracy}},
                             step.update);
  }

  const Parameters* encoder() const override { return &suncet_.parameters(); }

 private:
  Suncet suncet_;
  std::optional<int64_t> supervised_steps_;
};

}  // namespace

std::unique_ptr<Learner> make_paws_learner(State& state, DType precision, const NeighbourTask& task,
                                           const PawsOptions& options, const OptimizerOptions& optimizer,
                                           StepPrior prior) {
  return std::make_unique<PawsLearner>(state, precision, task, options, optimizer, std::move(prior));
}

std::unique_ptr<Learner> make_suncet_learner(State& state, DType precision, const NeighbourTask& task,
                                             const SuncetOptions& options, const OptimizerOptions& optimizer,
                                             std::optional<int64_t> supervised_steps) {
  return std::make_unique<SuncetLearner>(state, precision, task, options, optimizer, supervised_steps);
}

Tensor embed_pooled(const Scope& encoder, const Tensor& pooled, int64_t width, bool use_pred) {
  const Tensor h = width == 0 ? pooled : projection_head(encoder / "fc", pooled, width);
  return use_pred ? prediction_head(encoder / "pred", h) : h;
}

}  // namespace tacit
