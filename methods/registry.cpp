#include "methods/registry.h"

#include <fmt/core.h>

#include "engine/error.h"
#include "methods/common/student.h"

// A line for each method, whose folder defines NAME_method(). The program's help lists them in this order.
#define TACIT_METHODS(X) \
  X(moco)                \
  X(simclr)              \
  X(paws)                \
  X(identity)            \
  X(dense)               \
  X(probe)               \
  X(finetune)

namespace tacit {

#define TACIT_DECLARE(name) Method name##_method();
TACIT_METHODS(TACIT_DECLARE)

namespace {

Recipe recipe_without_steps(Settings& /*settings*/, const Splits& data, Ranks /*ranks*/) {
  const DatasetPtr scored = scorable_part(data).train;
  return {.data = data, .labelled = scored == data.val ? data.val : data.train};
}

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

}  // namespace

#define TACIT_LIST(name) name##_method(),
std::vector<Method> all_methods() { return {TACIT_METHODS(TACIT_LIST)}; }

std::optional<Method> method_named(const std::string& name) {
  for (Method& method : all_methods()) {
    if (method.name == name) return std::move(method);
  }
  return std::nullopt;
}

Method method_of(const Checkpoint& run) {
  if (run.method.empty() || run.method.starts_with(custom_method_prefix)) return unlisted_method(run);
  if (std::optional<Method> method = method_named(run.method)) return std::move(*method);
  throw InputError(fmt::format("this is a run of \"{}\", which this tacit does not know. Upgrade it.", run.method));
}

SettingSpec parameter_setting(const std::string& name) {
  constexpr double largest = std::numeric_limits<double>::max();
  return {name, SettingSpec::Type::real, SettingSpec::Role::result, "", -largest, largest};
}

}  // namespace tacit
