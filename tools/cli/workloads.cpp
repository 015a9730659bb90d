#include "tools/cli/workloads.h"

#include "engine/reference/reference_backend.h"
#include "methods/distill/recipe.h"
#include "methods/registry.h"
#include "train/step_runner.h"
#include "train/trainer.h"

namespace tacit::cli {
namespace {

SettingTexts moco_settings(bool small, int64_t batch) {
  return {{"recipe", "v2"},
          {"arch", small ? "resnet18" : "resnet50"},
          {"image-size", small ? "32" : "224"},
          {"queue", std::to_string(std::max<int64_t>(small ? 4096 : 65536, batch))}};
}

// CIFAR-10's published step, with 80 labelled images on each rank in place of 640.
SettingTexts paws_settings(bool with_data) {
  SettingTexts settings{{"preset", "cpu"},           {"arch", "wide_resnet28w2"}, {"image-size", "32"},
                        {"embedding-width", "128"},  {"augment", "cifar10"},      {"small-views", "6"},
                        {"classes-per-batch", "10"}, {"support-images", "8"},     {"support-views", "2"}};
  if (with_data) settings.emplace("labels-per-class", "8");
  return settings;
}

// DINOv2-small's shape, with its positions stored at the size that it is given.
SettingTexts vit_settings() {
  return {{"arch", "vit_small_patch14"}, {"arch-options", "layer-scale=1e-5"}, {"image-size", "224"}};
}

SettingTexts settings_of_workload(const std::string& name, int64_t batch, int64_t bn_groups, bool with_data) {
  if (name == "finetune-vits14") {
    SettingTexts settings{{"optimizer", "adamw"}, {"lr", "1e-5"}, {"clip-norm", "3"}, {"drop-path", "0"}};
    settings.merge(vit_settings());
    return settings;
  }
  if (name == "dino-vits16") {
    return {{"arch", "vit_small_patch16"}, {"prototypes", "65536"}, {"lr", "1e-4"}, {"drop-path", "0"}};
  }
  if (name == "distill-r18") {
    return {{"arch", "resnet18"}, {"image-size", "224"}, {"targets", "patches"}, {"lr", "1e-3"}, {"clip-norm", "3"}};
  }
  SettingTexts settings =
      name == "paws-wrn-32" ? paws_settings(with_data) : moco_settings(name == "moco-r18-32", batch);
  settings.insert({{"lr", "0.03"}, {"bn-groups", std::to_string(bn_groups)}});
  return settings;
}

}  // namespace

Model embedding_workload() { return Model(ModelSpec::of_settings(vit_settings())); }

Tensor trace_embedding(Graph& graph, State& state, DType precision, int64_t rows) {
  const Model model = embedding_workload();
  return model.features(Scope(graph, Parameters(state, "encoder", precision), {.training = false}),
                        graph.input(DType::u8, {rows, model.image_size.height, model.image_size.width, 3}));
}

NamedArrays embedding_weights() {
  SingleProcess alone;
  const std::unique_ptr<Backend> backend = make_reference_backend(alone);
  State state(*backend);
  Graph declares;
  trace_embedding(declares, state, DType::f32, 1);
  return state.initial_values(0);
}

TrainingWorkload training_workload(const std::string& name, int64_t batch, int64_t bn_groups,
                                   const std::filesystem::path& data) {
  Method method = listed_method(name.substr(0, name.find('-')));
  if (name == "distill-r18") {
    const auto teacher = std::make_shared<const FrozenTeacher>(
        FrozenTeacher{.network = embedding_workload().spec(), .tensors = embedding_weights()});
    method.resolve = [teacher](Settings& settings, const Splits& images, Ranks ranks) {
      return resolve_distillation(settings, images, ranks, teacher);
    };
  }
  Settings settings(training_settings(method));
  for (const auto& [setting, text] : settings_of_workload(name, batch, bn_groups, !data.empty())) {
    settings.give_flag(setting, text);
  }
  settings.give_flag("batch", std::to_string(batch));
  settings.give_flag(data.empty() ? "fake" : "data", data.empty() ? "true" : data.string());
  return {method, settings};
}

Trace gpu_step(TrainingWorkload workload, State& state, Ranks ranks, DType precision, const ProgramOptions& options) {
  const Recipe recipe = workload.method.resolve(workload.settings, {}, ranks);
  const auto learner = recipe.make_learner(state, precision);
  workload.settings.give_flag("device", "reference");
  SingleProcess alone;
  Observer silent;
  Session session(workload.settings, alone, silent);
  session.loader.ranks = ranks;
  Graph graph(ranks);
  StepInputs inputs(graph, session, recipe.streams, 0, {});
  std::vector<std::string> names;
  const Tensor metrics = pack_metrics(learner->trace_step(inputs, graph.input(DType::f32, {})), names);
  return optimize(graph, {metrics}, options, true);
}

int64_t default_batch(const std::string& workload, bool on_gpu) {
  if (workload == "loader-224") return 64;
  if (workload == "dino-vits16") return on_gpu ? 64 : 8;
  if (on_gpu || workload == "infonce") return 256;
  if (workload == "paws-wrn-32") return 64;
  if (workload == "finetune-vits14") return 16;
  return workload == "moco-r18-32" ? 128 : 32;
}

int64_t default_bn_groups(const std::string& workload, Ranks ranks) {
  return workload.starts_with("moco") ? ranks.count : 1;
}

}  // namespace tacit::cli
