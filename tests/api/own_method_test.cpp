// A method of one's own with each optimiser and a teacher, and the commands on its run.
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <sstream>

#include "small_method.h"
#include "tests/support/catch.h"

namespace api_test {
namespace {

namespace fs = std::filesystem;
using tacit::Step;
using tacit::Tensor;

tacit::Settings with(tacit::Settings settings, const tacit::Settings& more) {
  settings.insert(more.begin(), more.end());
  return settings;
}

// The loss is 3 b, where b is a bias: so its gradient is 3 at every step.
Tensor of_one_bias(Step& step) {
  const auto bias = [](Step& of) { return sum(of.linear("out", of.constant({1, 1}, {0}), 1)); };
  step.report("student", bias(step));
  step.report("teacher", bias(step.teacher()));
  return 3 * bias(step);
}

TEST_CASE("each optimiser takes its own first step, and the teacher follows by its momentum") {
  const auto [more, move] = GENERATE(table<tacit::Settings, double>({{{{"weight-decay", "0"}}, 0.3},
                                                                     {{{"weight-decay", "0"}, {"clip-norm", "2"}}, 0.2},
                                                                     {{{"optimizer", "lars"}}, 0.3},
                                                                     {{{"optimizer", "adam"}}, 0.1},
                                                                     {{{"optimizer", "adamw"}}, 0.1}}));
  const double progress = GENERATE(0., 0.5), momentum = progress == 0 ? 0.6 : 0.8;
  const tacit::Method method{
      .name = "test", .loss = of_one_bias, .defaults = {{"teacher-momentum", "0.6"}}, .teacher = true};
  tacit::Trainer trainer(method, with(tiny(), more));
  const Noise noise;
  const tacit::Metrics before = trainer.step(noise.batch(), 0.1, progress), after = trainer.step(noise.batch(), 0);
  CHECK(before.at("teacher") == before.at("student"));
  CHECK(before.at("student") - after.at("student") == Approx(move).epsilon(1e-4));
  CHECK(before.at("teacher") - after.at("teacher") == Approx((1 - momentum) * move).epsilon(1e-4));
}

TEST_CASE("a teacher must be asked for, and a default must be a setting") {
  const Noise noise;
  CHECK_THROWS_WITH(tacit::Trainer({.name = "test", .loss = of_one_bias}, tiny()).step(noise.batch(), 0),
                    ContainsSubstring("teacher() needs a method whose `teacher` is true"));
  CHECK_THROWS_WITH(tacit::Trainer({.name = "test", .loss = classify, .defaults = {{"optimiser", "adam"}}}, tiny()),
                    ContainsSubstring("The nearest is \"optimizer\""));
}

// Dark and bright images of 8 x 8 pixels, in a folder for each.
struct Folder {
  Folder() {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    for (const std::string name : {"dark", "bright"}) {
      fs::create_directories(data / name);
      for (int image = 0; image < 8; ++image) {
        std::ofstream file(data / name / (std::to_string(image) + ".ppm"), std::ios::binary);
        file << "P6 8 8 255\n";
        for (int i = 0; i < 8 * 8 * 3; ++i) file.put(static_cast<char>(random() % 64 + (name == "dark" ? 0 : 192)));
      }
    }
  }
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(root, ignored);
  }

  fs::path root = fs::temp_directory_path() / ("tacit-own-method-" + std::to_string(getpid()));
  fs::path data = root / "data", run = root / "run";
};

std::string text_of(const fs::path& file) { return (std::ostringstream() << std::ifstream(file).rdbuf()).str(); }

// As BYOL: one view's prediction must point where the teacher's projection of the other does.
Tensor follow_teacher(Step& step) {
  const auto project = [](Step& of, int view) {
    return of.batch_norm("norm", of.linear("project", of.features(view), 8));
  };
  const Tensor prediction = l2_normalize(step.linear("predict", project(step, 0), 8));
  return step.parameter("scale") * (1 - mean(sum(prediction * l2_normalize(project(step.teacher(), 1)), 1)));
}

TEST_CASE_METHOD(Folder, "a run of one's own method has a verdict, scores, predictions, a search and a report") {
  const tacit::View whole{
      .min_area = 1, .flip = 0, .jitter = 0, .grey = 0, .blur = 0};  // Crops of noise share nothing.
  const tacit::Method method{.name = "byol",
                             .loss = follow_teacher,
                             .views = {whole, whole},
                             .parameters = {{"scale", 2}},
                             .defaults = {{"optimizer", "adamw"}, {"lr", "0.01"}},
                             .teacher = true,
                             .chance_loss = [](int64_t /*batch*/) { return 2.; }};
  const tacit::Result result =
      tacit::train(method, with(tiny(), {{"data", data}, {"logdir", run}, {"batch", "8"}, {"epochs", "15"}}));
  CHECK(result.loss < 1.5);
  CHECK(text_of(run / "health.csv").find(",2,") != std::string::npos);
  CHECK_THAT(text_of(run / "config.json"), ContainsSubstring("\"optimizer\": \"adamw\""));

  const tacit::Settings load{{"load", run}, {"precision", "fp32"}};
  CHECK(tacit::evaluate(load).scores.at("knn_top1") == result.scores.at("knn_top1"));
  const fs::path query = data / "dark/3.ppm";
  const std::vector<uint8_t> white(size_t{5} * 9 * 3, 230);
  const tacit::Predictions predictions = tacit::predict_images({query, tacit::Images{1, 5, 9, white}}, load);
  REQUIRE(predictions.rows.size() == 2);
  CHECK(predictions.rows[0].label + " " + predictions.rows[1].label == "dark bright");
  const fs::path nearest = tacit::search_images({query}, with(load, {{"data", data}})).at(0).path;
  CHECK((nearest != query && nearest.parent_path() == query.parent_path()));
  const tacit::Audit audit = tacit::audit(with(load, {{"data", data}}));
  CHECK((audit.page.empty() && audit.label_errors.at(0).suggested != audit.label_errors.at(0).label));
  const std::vector<std::string> chosen = tacit::select(with(load, {{"data", data}, {"count", "2"}})).paths;
  CHECK(fs::path(chosen.at(0)).parent_path() != fs::path(chosen.at(1)).parent_path());
  CHECK(tacit::export_model({{"load", run}, {"out", root / "trunk.onnx"}}).features == 32);

  std::vector<std::string> warnings;
  const tacit::Context context{.on_warning = [&](const std::string& line) { warnings.push_back(line); }};
  const tacit::Report plain = tacit::report({{"run", run}}, context);
  CHECK(plain.verdict == result.verdict);
  const std::string without_views = text_of(plain.path);
  CHECK_THAT(without_views, ContainsSubstring("<dt>scale<dd>2"));
  CHECK_THAT(without_views, ContainsSubstring("data:image/"));
  CHECK(text_of(tacit::report(method, {{"run", run}}, context).path).size() > without_views.size());
  CHECK(warnings.empty());
  CHECK_THROWS_WITH(tacit::report({.name = "other", .loss = classify}, {{"run", run}}),
                    ContainsSubstring("not of custom-other"));
}

TEST_CASE_METHOD(Folder, "one's own method trains a ViT by AdamW, from its weights more slowly, and gets its patches") {
  const tacit::Settings vit{{"arch", "vit_tiny_patch4"}, {"arch-options", "dim=16,heads=2,depth=2"}};
  const tacit::Method method{.name = "labels", .loss = classify, .views = {{.min_area = 1, .jitter = 0}}};
  const tacit::Settings where =
      with({{"data", data}, {"batch", "16"}, {"epochs", "40"}}, with(vit, {{"threads", "1"}}));
  CHECK(tacit::train(method, with(where, {{"logdir", run}})).loss < 0.5);
  CHECK_THAT(text_of(run / "config.json"),
             ContainsSubstring("\"optimizer\": \"adamw\"") && ContainsSubstring("\"lr\": 0.00025"));
  tacit::train(method, with(where, {{"logdir", root / "next"}, {"init", run}, {"max-steps", "1"}}));
  CHECK_THAT(text_of(root / "next/config.json"), ContainsSubstring("\"lr\": 6.25e-06"));

  // A loop of one's own has its batches' size, whatever the weights were made for.
  const std::vector<uint8_t> pixels(size_t{2} * 4 * 12 * 3, 99);
  tacit::Trainer trainer(method, {{"init", run}, {"threads", "1"}});
  trainer.step({.views = {{2, 4, 12, pixels}}, .labels = {0, 1}}, 1e-5);
  trainer.save(root / "own.safetensors");
  tacit::Encoder encoder(root / "own.safetensors", {{"features", "patches"}, {"threads", "1"}});
  CHECK(encoder.shape() == std::vector<int64_t>{1, 3, 16});
  const tacit::Features patches = encoder.embed_images({2, 4, 12, pixels});
  CHECK((patches.rows == 2 && patches.width == 48 && patches.values.size() == 96));
}

}  // namespace
}  // namespace api_test
