#include "methods/unlisted.h"

#include <limits>

#include "methods/common/student.h"

namespace tacit {
namespace {

Recipe recipe_without_steps(Settings& /*settings*/, const Splits& data, Ranks /*ranks*/) {
  return {.data = data, .labelled = voting_images(data)};
}

}  // namespace

// What such a run records beside the shared settings are its own parameters, which are numbers.
Method unlisted_method(const Checkpoint& run) {
  Method method{
      {run.method, joined({model_settings(), optimizer_settings(), teacher_settings()}), recipe_without_steps}};
  const Settings shared(training_settings(method));
  for (const auto& [name, text] : run.settings) {
    if (!shared.knows(name)) method.settings.push_back(parameter_setting(name));
  }
  return method;
}

SettingSpec parameter_setting(const std::string& name) {
  constexpr double largest = std::numeric_limits<double>::max();
  return {name, SettingSpec::Type::real, SettingSpec::Role::result, "", -largest, largest};
}

}  // namespace tacit
