// Settings, checkpoints and progress.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "methods/registry.h"
#include "run/checkpoint.h"
#include "run/config_file.h"
#include "run/work_meter.h"
#include "tests/support/catch.h"
#include "train/trainer.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

struct ScratchFile {
  fs::path path = fs::temp_directory_path() / ("tacit-train-test-" + std::to_string(getpid()));
  ~ScratchFile() { unlink(path.c_str()); }

  void write(const std::string& bytes) const { std::ofstream(path, std::ios::binary) << bytes; }
  std::string read() const {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }
};

Method moco() { return method_named("moco").value_or(Method()); }

Settings moco_settings(const SettingTexts& given = {}) {
  Settings settings(training_settings(moco()));
  for (const auto& [name, text] : given) settings.give_flag(name, text);
  return settings;
}

TEST_CASE("long work is shown with its time left, and short work is not") {
  WorkLines lines(3600);
  CHECK(!lines.line_for({"ranking", 10, 1000, 0.5}));
  CHECK(lines.line_for({"ranking", 100, 1000, 10}) == "ranking  100/1000  1m30s left");
  CHECK(!lines.line_for({"ranking", 200, 1000, 20}));
}

TEST_CASE_METHOD(ScratchFile, "configs are read as people save them, and flags override them") {
  write(
      GENERATE(as<std::string>(), "batch: 64.0\rweight_decay:\u00a01e-6\rsymmetric: on\rarch: resnet34\r",
               "batch: 64\nweight_decay: 1e-6\nsymmetric: yes\narch: resnet34\nepochs: 9\n",
               "\xEF\xBB\xBF# Mine\r\n\r\nbatch:   64 # small\r\nweight-decay: \"0.000001\"\r\nsymmetric: True\r\n"
               "arch: 'resnet34'\r\nepochs: 9",
               "{\n\t\"batch\": 64,\n\t\"weight-decay\": 1e-06,\n\t\"symmetric\": true,\n\t\"arch\": \"resnet34\"\n}"));
  Settings settings = moco_settings({{"epochs", "2"}});
  read_config_file(path, settings);
  CHECK(settings.integer("batch", 0) == 64);
  CHECK(settings.real("weight-decay", 0) == 1e-6);
  CHECK(settings.flag("symmetric"));
  CHECK(settings.text("arch") == "resnet34");
  CHECK(settings.integer("epochs", 0) == 2);
}

TEST_CASE_METHOD(ScratchFile, "a faulty config is refused with its line and the cause") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"lr: 0.1\nbacth: 64\n", "line 2: bacth is not a setting. The nearest is \"batch\"."},
      {"batch: 6.5\n", "line 1: batch is \"6.5\", and must be a whole number"},
      {"lr: 0,1\n", "line 1: lr is \"0,1\", and must be a number"},
      {"lr: nan\n", "must be a number"},
      {"bn_groups: 2\nbn-groups: 4\n", "line 2: bn-groups is set a second time"},
      {"\nbatch:\n", "line 2: batch must have one value"},
      {"precision: half\n", "must be one of auto, fp32, tf32, bf16, fp16"},
      {"# batch: 64\n", "holds no settings"},
      {"batch = 64\n", "line 1: expected settings"},
      {"batch: [64\n", "It must be YAML or JSON"},
      {"batch: 64\n---\nbatch: 32\n", "a second document"},
  }));
  write(text);
  Settings settings = moco_settings();
  CHECK_THROWS_WITH(read_config_file(path, settings), ContainsSubstring(message));
}

TEST_CASE_METHOD(ScratchFile, "a checkpoint with any byte changed or missing is refused, or reads the same") {
  const Checkpoint original{
      .method = "moco",
      .step = 12,
      .loss = 0.1 + 0.2,
      .settings = {{"arch", "resnet18"}},
      .data = "abc",
      .tuning = {{"0.conv", "3"}},
      .tensors = {{"w", Array::of<float>({2, 2}, {1, 2, 3, 4})}, {"n", Array::of<int32_t>({}, {5})}},
      .model = ModelSpec::of_settings({{"arch", "resnet18"}}),
      .finished = true,
      .classes = {"100%25", "two\nlines", "", "not UTF-8 \xff"},
      .tally = {.steps = 2, .sums = {{"loss", 1e-320}}, .lowest_loss = {3, 0.7}, .highest_score = {1, 80.1}}};
  write_safetensors(path, Checkpoint(original).pack());
  const auto outcome = [&]() -> std::string {
    try {
      const Checkpoint c = Checkpoint::unpack(read_safetensors(path), path);
      const auto fields = [](const Checkpoint& of) {
        return std::tie(of.method, of.step, of.loss, of.settings, of.data, of.tuning, of.tensors, of.finished,
                        of.classes, of.tally);
      };
      return fields(c) == fields(original) ? "same" : "different";
    } catch (const InputError&) {
      return "refused";
    }
  };
  CHECK(outcome() == "same");
  const std::string bytes = read();
  for (size_t i = 0; i < bytes.size(); ++i) {
    CAPTURE(i);
    write(bytes.substr(0, i));
    REQUIRE(outcome() == "refused");
    for (const int bit : {0, 3, 7}) {
      std::string changed = bytes;
      changed[i] = static_cast<char>(changed[i] ^ (1 << bit));
      write(changed);
      REQUIRE(outcome() != "different");
    }
  }
}

TEST_CASE("the tally averages each epoch, and remembers the first of the best") {
  EpochTally tally;
  int64_t epoch = 0;
  for (const double mean : {5, 3, 3, 4}) {
    for (const double loss : {mean - 1, mean + 1}) tally.add({{"loss", loss}});
    CHECK(tally.means({{"loss", 0}}) == NamedValues{{"loss", mean}});
    tally.end_epoch(++epoch);
    tally.add_score(epoch, mean);
  }
  CHECK(tally.lowest_loss == EpochTally::Best{2, 3});
  CHECK(tally.highest_score == EpochTally::Best{1, 5});
}

}  // namespace
}  // namespace tacit
