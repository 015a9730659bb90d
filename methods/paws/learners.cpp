#include "methods/paws/learners.h"

#include "evaluate/knn.h"

namespace tacit {
namespace {

constexpr int64_t most_stored_values = 1 << 24;  // Of the labelled images' embeddings in a checkpoint.

class NeighbourLearner : public Learner {
 public:
  NeighbourLearner(State& state, DType precision, NeighbourTask task, const OptimizerOptions& optimizer)
      : task_(std::move(task)), parameters_(state, "encoder", precision), optimizer_(state, parameters_, optimizer) {}

  const Parameters* encoder() const override { return &parameters_; }

  Scores score(const Session& session) const override { return scores_through(session, head(task_.use_pred), ""); }

  Scores trunk_scores(const Session& session) const override {
    Scores scores = !task_.model.head.empty() ? scores_through(session, {}, "knn_") : Scores();
    scores.resize(std::min<size_t>(scores.size(), 1));
    return scores;
  }

  // With these, a checkpoint classifies without the labelled images.
  NamedArrays derived_tensors(const Session& session) const override {
    const auto& labelled = task_.labelled.train;
    if (!labelled || labelled->size() * task_.model.embedding_width() > most_stored_values) return {};
    const Features all = gather_features(session.world, embeddings(session, labelled, head(false)));
    std::vector<int32_t> labels(all.indices.size());
    std::ranges::transform(all.indices, labels.begin(), [&](int64_t index) { return labelled->label(index); });
    return {{"supports.embeddings", Array::of({all.rows(), all.width}, all.values)},
            {"supports.labels", Array::of({all.rows()}, labels)}};
  }

 protected:
  EmbeddingNetwork network() const {
    EmbeddingNetwork network{task_.model.encoder()};
    if (!task_.model.predictor.empty()) network.predictor = task_.model.predictor;
    return network;
  }

  // Down the first of the metrics. It adds LARS's trust ratios to them, unless AdamW trains.
  TracedStep step(NamedTensors metrics, const Tensor& rate) const {
    const Update update = optimizer_.minimize(metrics.front().second, {rate});
    if (task_.model.is_transformer()) return {std::move(metrics), update};
    metrics.insert(metrics.end(),
                   {{"trust", update.trust_mean}, {"trust_min", update.trust_min}, {"trust_max", update.trust_max}});
    return {std::move(metrics), update};
  }

 private:
  Head head(bool use_pred) const { return task_.model.head.then(use_pred ? task_.model.predictor : Head()); }

  Features embeddings(const Session& session, const DatasetPtr& images, const Head& end) const {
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
  Parameters parameters_;
  Optimizer optimizer_;
};

class PawsLearner final : public NeighbourLearner {
 public:
  PawsLearner(State& state, DType precision, const NeighbourTask& task, const PawsOptions& options,
              const OptimizerOptions& optimizer, StepPrior prior)
      : NeighbourLearner(state, precision, task, optimizer), options_(options), prior_(std::move(prior)) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    PawsBatch batch{.supports = inputs.views(1), .unlabelled = inputs.views(0)};
    if (prior_) {
      batch.prior = inputs.per_step(DType::f32, {options_.supports.total_classes()},
                                    [prior = prior_](int64_t now, Array& values) {
                                      std::memcpy(values.bytes.data(), prior(now).data(), values.bytes.size());
                                    });
    }
    const auto [loss, cross_entropy, me_max, confidence] = paws_loss(network(), *encoder(), options_, batch);
    return step({{"loss", loss}, {"cross_entropy", cross_entropy}, {"me_max", me_max}, {"confidence", confidence}},
                rate);
  }

 private:
  PawsOptions options_;
  StepPrior prior_;
};

class SuncetLearner final : public NeighbourLearner {
 public:
  SuncetLearner(State& state, DType precision, const NeighbourTask& task, const SuncetOptions& options,
                const OptimizerOptions& optimizer, std::optional<int64_t> supervised_steps)
      : NeighbourLearner(state, precision, task, optimizer), options_(options), supervised_steps_(supervised_steps) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    if (!supervised_steps_) {
      const SuncetLoss of = suncet_loss(network(), *encoder(), options_, {.supports = inputs.views()});
      return step({{"loss", of.loss}, {"accuracy", 100 * of.accuracy}}, rate);
    }
    const Tensor weight = inputs.per_step([end = *supervised_steps_](int64_t now) { return now < end ? 1. : 0.; });
    const SuncetLoss of = suncet_loss(network(), *encoder(), options_, {inputs.views(1), inputs.views(0), weight});
    return step(
        {{"loss", of.loss}, {"suncet", of.supervised}, {"simclr", of.contrastive}, {"accuracy", 100 * of.accuracy}},
        rate);
  }

 private:
  SuncetOptions options_;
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

}  // namespace tacit
