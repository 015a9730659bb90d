#include "methods/ladder/runs.h"

#include "methods/common/adaptation.h"
#include "methods/common/labels.h"

namespace tacit {
namespace {

SettingSpecs ladder_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs own{
      {"minutes", real, result, "How long it may take (10); it stops early where more time would not help", 1e-3, 1e6},
      {"small", flag, result, "End with a small, fast student of the best model; --arch and --width are then its"},
      {"queue", integer, result, "MoCo's keys kept as negatives", 1},
  };
  SettingSpecs labels = label_settings();
  labels.front().help = "Some labelled images, in a folder for each class: the result is then a classifier";
  return joined({labels, own, adaptation_settings(), model_settings()});
}

Recipe images_of_a_classifier(Settings& settings, const Splits& data, Ranks /*ranks*/) {
  const Splits labelled = resolve_labels(settings, data);
  return {.data = {data.train, labelled.val, labelled.notes},
          .labelled = labelled.train,
          .classes = labelled.train->classes()};
}

Recipe images_of_a_trunk(Settings& /*settings*/, const Splits& data, Ranks /*ranks*/) {
  return {.data = data, .labelled = voting_images(data)};
}

}  // namespace

Method ladder_method() {
  Method method{{"ladder", ladder_settings(), images_of_a_classifier}};
  method.readout.learns_from_labels = true;
  return method;
}

Method features_method() { return {{"features", ladder_settings(), images_of_a_trunk}}; }

bool learns_from_labels(const Settings& settings) {
  return settings.given("labeled") || settings.given("labels-per-class") || settings.given("subset");
}

}  // namespace tacit
