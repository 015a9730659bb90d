#include "commands/export_outputs.h"

#include <fmt/core.h>

#include "evaluate/matrix.h"
#include "evaluate/open_images.h"
#include "methods/recorded_run.h"
#include "run/work_meter.h"
#include "weights/export.h"
#include "weights/onnx.h"
#include "weights/traced_trunk.h"

namespace tacit {
namespace {

// Of voters that no flag asked for: a few minutes of two cores. These are not times, so that every machine writes the
// same outputs.
constexpr int64_t most_unasked_voters = 100'000;
constexpr double most_unasked_gflop = 20e3;

void require_short_work(const Model& model, int64_t images) {
  if (images <= most_unasked_voters && static_cast<double>(images) * gflop_per_image(model) <= most_unasked_gflop)
    return;
  throw InputError(
      fmt::format("the run's {} labelled images would take long to embed. Give --probabilities to embed them all, or "
                  "--labeled a folder of fewer.",
                  images));
}

void require_room_in_file(const Checkpoint& run, int64_t images, int64_t width) {
  size_t bytes = images * width * sizeof(float);
  for (const auto& [name, array] : run.tensors) bytes += name.starts_with("encoder.") ? array.bytes.size() : 0;
  if (bytes <= most_onnx_bytes) return;
  throw InputError(
      fmt::format("the network and the features of {} labelled images take {}, and --format onnx holds at most 2 GiB. "
                  "Give --labeled fewer images, or export a run of `tacit probe`.",
                  images, size_text(static_cast<double>(bytes))));
}

onnx::Vote vote_of(const Voters& voters, const Voting& voting) {
  const Features& features = voters.features;
  if (features.rows() == 0) throw InputError("none of the labelled images can be read. See `tacit check`.");
  std::vector<int> labels(features.rows());
  std::ranges::transform(features.indices, labels.begin(), [&](int64_t index) { return voters.labels[index]; });
  return {unit_rows({features.width, features.values}).array(), std::move(labels), voters.class_weights, voting.k,
          voting.temperature};
}

// As `tacit predict` would classify.
void add_probabilities(const Session& session, Settings& settings, const Checkpoint& run, const Model& model,
                       RecordedRun& own, bool asked, onnx::ScoredOutputs& outputs) {
  const Head head = scored_head(model, settings);
  const auto checked = [&](DatasetPtr images) {
    if (!images) return images;
    if (!asked) require_short_work(model, images->size());
    require_room_in_file(run, images->size(), head.empty() ? model.feature_width() : model.embedding_width());
    return images;
  };
  const Classifier classifier(session, settings, run, own.method().readout,
                              {checked(open_voters(settings, session.world, session.observer)),
                               [&] { return checked(labelled_sample(own.voters())); }},
                              {});
  if (const auto& voters = classifier.voters()) outputs.vote = vote_of(*voters, classifier.voting());
  outputs.head = head;
  outputs.classes = classifier.classes();
}

// The first that was given, or else "".
std::string given_vote_setting(const Settings& settings) {
  for (const SettingSpec& spec : voter_settings()) {
    if (settings.given(spec.name)) return spec.name;
  }
  return settings.given("features") ? "features" : "";
}

}  // namespace

SettingSpecs onnx_output_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return joined(
      {{{"probabilities", flag, launch, "Insist on this output, however long its vote takes; =false leaves it out"},
        {"mirror", flag, launch, "An identity run's embedding is the mean with the mirror image's; default: as scored"},
        {.name = "features",
         .type = text,
         .role = launch,
         .help = "What a vote compares: the trunk's pooled features (the default), or the projection head's outputs",
         .choices = {"trunk", "head"}}},
       voter_settings()});
}

onnx::ScoredOutputs scored_outputs(const Checkpoint& run, const Model& model, Settings& settings, Observer& observer) {
  const std::string vote_setting = given_vote_setting(settings);
  const bool wanted = settings.flag("probabilities", true), for_vote = !vote_setting.empty();
  if (for_vote && !wanted) {
    throw InputError(fmt::format("--{} is for a vote, which --probabilities=false leaves out.", vote_setting));
  }
  const bool asked = for_vote || (wanted && settings.given("probabilities"));
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const InputError& error) {
      if (asked) throw;
      // A run that is scored by its trunk has lost nothing of its own.
      const std::string message = fmt::format("The file will give only features: {}", error.what());
      model.output == ModelSpec::Output::trunk ? observer.note(message) : observer.warn(message);
    }
  };

  onnx::ScoredOutputs outputs;
  SingleProcess alone;
  std::optional<RecordedRun> own;
  if (model.output != ModelSpec::Output::logits || for_vote) {
    attempt([&] { own.emplace(settings, run, alone); });
  } else if (wanted) {
    outputs = {.head = model.classifier, .classes = run.classes};
  }

  if (own && own->method().readout.by_embedding) {
    settings.inherit(own->settings(), "the run's", {"mirror"});
    outputs = {.head = model.head, .embedding = true, .mirror = settings.flag("mirror")};
  } else if (settings.flag("mirror")) {
    throw InputError("--mirror is for the embedding of an identity run, and --load has none. Leave it out.");
  }

  if (own && (asked || (wanted && !outputs.embedding && !run.method.empty()))) {
    settings.give("precision", "fp32", "the precision of an export");
    const Session session(settings, alone, observer);
    attempt([&] { add_probabilities(session, settings, run, model, *own, asked, outputs); });
  }
  outputs.tensors = exported_head(model, outputs.head, run.tensors);
  return outputs;
}

}  // namespace tacit
