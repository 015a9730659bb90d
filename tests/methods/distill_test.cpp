// Distillation from features that the caller has already. The command is tested from Python.
#include "methods/distill/distill.h"

#include <unistd.h>

#include "run/run_folder.h"
#include "tests/support/catch.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

TEST_CASE("a student learns the features that it is handed, and its run resumes with those that it began with") {
  // Each image is one colour. The features are the colours of every other image, from the last to the first.
  constexpr int64_t images = 48, pixels_each = 64;
  std::vector<uint8_t> pixels;
  pixels.reserve(images * pixels_each * 3);
  for (int64_t i = 0; i < images * pixels_each * 3; ++i) {
    pixels.push_back(Random(0, "colour", i / (pixels_each * 3), i % 3).below(256));
  }
  Features colours{.width = 3};
  for (int64_t image = images - 1; image >= 0; image -= 2) {
    colours.indices.push_back(image);
    colours.values.insert(colours.values.end(), &pixels[image * pixels_each * 3], &pixels[image * pixels_each * 3 + 3]);
  }
  Features others = colours;
  std::ranges::reverse(others.indices);

  const fs::path root = fs::temp_directory_path() / ("tacit-distill-" + std::to_string(getpid()));
  const auto run = [&](const Features& features, const std::string& folder, int last_step) {
    Method method = distill_method_on(features);
    method.open = [&](Settings&) { return Splits{.train = make_dataset({8, 8}, pixels)}; };
    Settings settings(command_settings(method));
    settings.inherit({{"logdir", root / folder},
                      {"max-steps", std::to_string(last_step)},
                      {"steps", "60"},
                      {"batch", "24"},
                      {"width", "0.125"},
                      {"device", "cpu"},
                      {"precision", "fp32"},
                      {"threads", "1"}},
                     "the test's");
    SingleProcess alone;
    Observer silent;
    const TrainingResult result = method.run(method, settings, *watch_ranks(settings, alone, silent), silent);
    return load_checkpoint(result.checkpoint, "the test's run", silent);
  };
  const Checkpoint whole = run(colours, "whole", 60);
  CHECK(whole.loss < 0.05);
  run(colours, "broken", 5);
  CHECK((run(others, "broken", 60).tensors == whole.tensors));
  fs::remove_all(root);
}

}  // namespace
}  // namespace tacit
