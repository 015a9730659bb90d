// Training in tacit's loop.
#include "tacit/train.h"

#include <fmt/core.h>

#include "api/custom_network.h"
#include "api/host.h"
#include "train/evaluate/knn.h"
#include "train/recipes/batch.h"
#include "train/recipes/inherit.h"
#include "train/recipes/methods.h"
#include "train/recipes/probe.h"

namespace tacit::v1 {
namespace {

class CustomLearner final : public Learner {
 public:
  CustomLearner(State& state, DType precision, const CustomPlan& plan, Splits data, int64_t batch)
      : network_(state, precision, plan), data_(std::move(data)), batch_(batch) {}

  TracedStep trace_step(StepInputs& inputs, const tacit::Tensor& rate) override {
    const auto labels = [&](int64_t classes) {
      if (data_.train) require_labels(*data_.train, classes);
      return inputs.labels();
    };
    return network_.trace(inputs.views(), labels, rate);
  }

  Scores score(const Session& session) const override {
    return knn_scores(session, data_, network_.plan().model, network_.parameters(), batch_);
  }

  const Parameters* encoder() const override { return &network_.parameters(); }

 private:
  static void require_labels(const Dataset& images, int64_t classes) {
    for (int64_t i = 0; i < images.size(); ++i) {
      if (images.label(i) >= 0 && images.label(i) < classes) continue;
      throw InputError(fmt::format("cross_entropy has logits for {} classes, and {} is in none of them. Check --data.",
                                   classes, images.name(i)));
    }
  }

  CustomNetwork network_;
  Splits data_;
  int64_t batch_;
};

Recipe custom_recipe(const Method& method, tacit::Settings& settings, const Splits& data, Ranks ranks) {
  const Dataset* images = data.train.get();
  const int64_t batch = resolve_batch(settings, 256, images, ranks, INT64_MAX);
  const CustomPlan plan(method, settings, images ? image_size_for(*images) : Model::Defaults().image_size, batch);
  const RateSchedule schedule{.decay = RateSchedule::Decay::cosine,
                              .peak = settings.real("lr", 0.06 * static_cast<double>(batch) / 256),
                              .epochs = settings.integer("epochs", 100),
                              .steps_per_epoch = images ? images->size() / batch : fake_steps_per_epoch};
  return {.data = data,
          .streams = {{data.train, recipes_from(method.views, plan.model.image_size), batch}},
          .schedule = schedule,
          .summary = {"model   " + plan.model.description,
                      fmt::format("{:7} batch {}, rate {:g}, {} epochs of {} steps", method.name, batch, schedule.peak,
                                  schedule.epochs, schedule.steps_per_epoch)},
          .make_learner =
              [=](State& state, DType precision) {
                return std::make_unique<CustomLearner>(state, precision, plan, data, batch);
              },
          .model = plan.model};
}

// With what the method's command does before it trains.
TrainingResult train_as_command(const tacit::Method& method, tacit::Settings& settings, Host& host) {
  Communicator& world = host.world();
  if (method.name == "probe") {
    prepare_probe(settings, world);
    if (settings.flag("fast")) return fast_probe(settings, world, host).training;
  } else if (method.name == "finetune") {
    prepare_finetune(settings, world);
  } else if (settings.given("sel") && settings.text("sel").ends_with("fine_tune")) {
    throw InputError("--sel names a fine-tuning, which only `tacit paws` runs. Use that, or the method finetune.");
  } else if (!settings.given(method.start_flag)) {
    adopt_logdir(method.name, settings, world);
  }
  return tacit::train(method, settings, world, host);
}

Result train_hosted(const tacit::Method& method, const Settings& given, const Context& context) {
  Host host(context);
  tacit::Settings settings = settings_from(training_settings(method), given);
  const TrainingResult trained = train_as_command(method, settings, host);
  if (trained.signal != 0) throw Stopped();
  Result result{trained.step, trained.loss, trained.images_per_s, trained.checkpoint};
  result.verdict = trained.verdict;
  for (const Score& score : trained.untrained_scores) result.scores[score.name + "_untrained"] = score.value;
  for (const Score& score : trained.scores) result.scores[score.name] = score.value;
  return result;
}

}  // namespace

std::vector<std::string> methods() { return method_names(); }

Result train(const std::string& method, const Settings& settings, const Context& context) {
  if (const std::optional<tacit::Method> found = method_named(method)) return train_hosted(*found, settings, context);
  std::string known;
  for (const std::string& name : methods()) known += (known.empty() ? "" : ", ") + name;
  throw InputError(fmt::format("the method is \"{}\", and must be one of {}.", method, known));
}

Result train(const Method& method, const Settings& settings, const Context& context) {
  const auto resolve = [&](tacit::Settings& resolved, const Splits& data, Ranks ranks) {
    return custom_recipe(method, resolved, data, ranks);
  };
  return train_hosted({std::string(custom_method_prefix) + method.name, custom_settings(method), resolve}, settings,
                      context);
}

}  // namespace tacit::v1
