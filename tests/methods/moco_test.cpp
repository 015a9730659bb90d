// MoCo's published settings, and those that follow the data.

#include "methods/registry.h"
#include "tests/support/catch.h"
#include "train/trainer.h"

namespace tacit {
namespace {

Method moco() { return method_named("moco").value_or(Method()); }

Settings moco_settings(const SettingTexts& given = {}) {
  Settings settings(training_settings(moco()));
  for (const auto& [name, text] : given) settings.give_flag(name, text);
  return settings;
}

RateSchedule schedule_of(const SettingTexts& given) {
  Settings settings = moco_settings(given);
  return moco().resolve(settings, {}, {}).schedule;  // 100 steps an epoch.
}

TEST_CASE("each recipe follows its published schedule") {
  const RateSchedule v1 = schedule_of({});
  CHECK(v1.at(0) == Approx(0.03));
  CHECK(v1.at(11999) == Approx(0.03));
  CHECK(v1.at(12000) == Approx(0.003));
  CHECK(v1.at(16000) == Approx(0.0003));

  const RateSchedule warm = schedule_of({{"batch", "1024"}});
  CHECK(warm.at(0) == Approx(0.03));
  CHECK(warm.at(200) == Approx(0.03 + 0.4 * 0.09));
  CHECK(warm.at(500) == Approx(0.12));

  const RateSchedule v2 = schedule_of({{"v2", "true"}, {"epochs", "3"}});
  CHECK(v2.at(100) == Approx(0.03 * 0.75));
  CHECK(v2.at(150) == Approx(0.015));

  const RateSchedule cifar = schedule_of({{"recipe", "cifar10"}, {"epochs", "3"}, {"batch", "512"}});
  CHECK(cifar.at(99) == Approx(0.06));
  CHECK(cifar.at(199) == Approx(0.06 * 0.75));
}

TEST_CASE("the default batch, queue, groups and image size suit the data") {
  const auto resolved = [](int images, ImageSize size, const SettingTexts& given) {
    Settings settings = moco_settings(given);
    const std::vector<uint8_t> pixels(size_t{3} * images * size.height * size.width);
    moco().resolve(settings, {.train = make_dataset(size, pixels)}, {});
    SettingTexts all = settings.identity();
    return all["batch"] + " " + all["queue"] + " " + all["bn-groups"] + " " + all["image-size"] + " " + all["stem"];
  };
  CHECK(resolved(200000, {1, 1}, {}) == "256 65536 8 1x1 small");
  CHECK(resolved(5000, {8, 6}, {}) == "256 2048 8 8x6 small");
  CHECK(resolved(100, {100, 150}, {}) == "96 96 3 96x96 large");
  CHECK(resolved(3, {500, 400}, {}) == "2 2 1 224x224 large");
  CHECK(resolved(5000, {8, 8}, {{"queue", "100"}, {"symmetric", "true"}}) == "48 100 2 8x8 small");
  CHECK(resolved(5000, {8, 8}, {{"batch", "175"}}) == "175 2048 5 8x8 small");
}

}  // namespace
}  // namespace tacit
