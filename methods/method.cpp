#include "methods/method.h"

#include "methods/inherit.h"

namespace tacit {

TrainingResult train_or_resume(const Method& method, Settings& settings, Watchdog& world, Observer& observer) {
  if (!settings.given(method.start_flag)) adopt_logdir(method, settings, world);
  return train(method, settings, world, observer);
}

SettingSpecs command_settings(const Method& method) {
  SettingSpecs specs = joined({method.launch_settings, training_settings(method)});
  for (SettingSpec& spec : specs) {
    if (method.help.contains(spec.name)) spec.help = method.help.at(spec.name);
  }
  return specs;
}

}  // namespace tacit
