#include "methods/registry.h"

#include <fmt/core.h>

#include "engine/error.h"
#include "methods/unlisted.h"

// A line for each method, whose folder defines NAME_method(). The program's help lists them in this order.
#define TACIT_METHODS(X) \
  X(moco)                \
  X(simclr)              \
  X(byol)                \
  X(mocov3)              \
  X(dino)                \
  X(distill)             \
  X(paws)                \
  X(identity)            \
  X(dense)               \
  X(probe)               \
  X(finetune)

namespace tacit {

#define TACIT_DECLARE(name) Method name##_method();
TACIT_METHODS(TACIT_DECLARE)

Method ladder_method();
Method features_method();

#define TACIT_LIST(name) name##_method(),
std::vector<Method> all_methods() { return {TACIT_METHODS(TACIT_LIST)}; }

std::optional<Method> method_named(const std::string& name) {
  for (Method& method : all_methods()) {
    if (method.name == name) return std::move(method);
  }
  return std::nullopt;
}

std::optional<Method> method_of_runs_named(const std::string& name) {
  for (Method& method : std::vector{ladder_method(), features_method()}) {
    if (method.name == name) return std::move(method);
  }
  return method_named(name);
}

Method listed_method(const std::string& name) {
  if (std::optional<Method> method = method_of_runs_named(name)) return std::move(*method);
  throw InputError(fmt::format("this is a run of \"{}\", which this tacit does not know. Upgrade it.", name));
}

Method method_of(const Checkpoint& run) {
  const bool unlisted = run.method.empty() || run.method.starts_with(custom_method_prefix);
  return unlisted ? unlisted_method(run) : listed_method(run.method);
}

}  // namespace tacit
