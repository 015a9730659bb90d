// A model's description, and the weights that a run starts from.
#include "weights/model.h"
#include "engine/error.h"
#include "engine/layers.h"
#include "engine/reference/reference_backend.h"
#include "io/json.h"
#include "tests/support/catch.h"
#include "weights/start.h"

namespace tacit {
namespace {

ModelSpec described() {
  ModelSpec model =
      ModelSpec::of_settings({{"arch", "resnet18"}, {"width", "0.0625"}, {"image-size", "12x8"}, {"framing", "whole"}});
  model.head = projection_head(32, 8);
  model.predictor = prediction_head(8);
  model.classifier = hidden_layer(32).then(classifier_head(3));
  model.output = ModelSpec::Output::logits;
  return model;
}

// The variables of a model with its head, and a moving average of them.
struct Declared {
  explicit Declared(const ModelSpec& spec) {
    parameters.ema(state, "teacher");
    Graph graph;
    const Shape image{1, spec.image_size.height, spec.image_size.width, 3};
    Model(spec).encoder()(Scope(graph, parameters, {}), graph.input(DType::u8, image));
  }

  SingleProcess alone;
  std::unique_ptr<Backend> backend = make_reference_backend(alone);
  State state{*backend};
  Parameters parameters{state, "encoder", DType::f32};
};

StartingWeights weights_of(const ModelSpec& spec) {
  return {"--init", "start", "any", {.tensors = Declared(spec).state.initial_values(1), .model = spec}};
}

TEST_CASE("a description reads back whole, and gives the flags that choose its trunk") {
  const ModelSpec model = ModelSpec::from_json(described().to_json(), "file");
  CHECK(model.to_json() == described().to_json());
  CHECK(model.image_size == ImageSize{12, 8});
  CHECK(model.classifier.layers.back().width == 3);
  CHECK(ModelSpec::of_settings(model.settings()).description() ==
        "resnet18, width 0.0625, small stem, image size 12x8");
}

TEST_CASE("a description with any value missing, or of another type, is refused with its file's name") {
  const nlohmann::json whole = nlohmann::json::parse(described().to_json()).flatten();
  for (const auto& [pointer, value] : whole.items()) {
    CAPTURE(pointer);
    nlohmann::json without = whole, mistyped = whole;
    without[pointer] = nullptr;
    mistyped[pointer] = value.is_string() ? nlohmann::json(7) : nlohmann::json("seven");
    for (const nlohmann::json& flat : {without, mistyped}) {
      CHECK_THROWS_WITH(ModelSpec::from_json(flat.unflatten().dump(), "file"), ContainsSubstring("file is damaged"));
    }
  }
}

TEST_CASE("a ViT's description keeps its stored grid and its preprocessing at any other size") {
  ModelSpec vit = ModelSpec::of_settings({{"arch", "vit_tiny_patch8"},
                                          {"arch-options", "heads=6"},
                                          {"image-size", "32x16"},
                                          {"pixel-statistics", "0.1,0.2,0.3/1,2,3"},
                                          {"resize-options", "filter=bicubic,crop=0.9"}});
  vit.image_size = {224, 224};
  const ModelSpec read = ModelSpec::of_settings(ModelSpec::from_json(vit.to_json(), "file").settings());
  CHECK(read.description() == "vit_tiny_patch8 (heads=6,grid=4x2), image size 224x224");
  CHECK(read.pixel_statistics.deviation[2] == 3);
  CHECK(Model(read).centre_view().filter == ResizeFilter::bicubic);
  CHECK(std::get<CenterCrop>(Model(read).centre_view().crop).fraction == 224. / 248);
}

TEST_CASE("every tensor of a trunk must fit, whatever it is called") {
  const std::string arch = GENERATE("resnet18", "wide_resnet10w1", "spherenet20", "vit_tiny_patch8");
  const ModelSpec spec = ModelSpec::of_settings({{"arch", arch}, {"width", "0.02"}, {"image-size", "16"}});
  const Declared ours(spec);
  const StartingWeights whole = weights_of(spec);
  for (const auto& [name, array] : whole.run.tensors) {
    if (!name.starts_with("encoder.")) continue;
    StartingWeights start = whole;
    start.run.tensors[name] = Array(DType::f32, {array.count() + 1});
    CHECK_THROWS_WITH(start.initial_values(ours.state, 0), ContainsSubstring("--init start has no " + name));
  }
}

TEST_CASE("a deeper trunk is refused, though all of the model's tensors are in it") {
  const auto of_depth = [](const char* arch) { return ModelSpec::of_settings({{"arch", arch}, {"width", "0.02"}}); };
  CHECK_THROWS_WITH(weights_of(of_depth("resnet34")).initial_values(Declared(of_depth("resnet18")).state, 0),
                    ContainsSubstring("encoder.layer1.2.conv1.weight, which this model lacks"));
}

TEST_CASE("a head comes along only if all of it fits, and a teacher starts as its student does") {
  const StartingWeights start = weights_of(described());
  ModelSpec spec = described();
  const bool fits = GENERATE(true, false);
  if (!fits) spec.head = projection_head(32, 9);
  const NamedArrays values = start.initial_values(Declared(spec).state, 2);
  CHECK(values.at("encoder.conv1.weight") == start.run.tensors.at("encoder.conv1.weight"));
  CHECK((values.at("encoder.fc.fc1.weight") == start.run.tensors.at("encoder.fc.fc1.weight")) == fits);
  for (const std::string name : {"conv1.weight", "fc.fc1.weight"}) {
    CHECK(values.at("teacher." + name) == values.at("encoder." + name));
  }
}

}  // namespace
}  // namespace tacit
