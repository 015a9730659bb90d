#include "train/bad_tensor.h"

#include <algorithm>
#include <cmath>

namespace tacit {
namespace {

// In the order declared, which is that of the forward pass.
std::vector<std::string> bad_variables(Backend& backend, const VariableGroup& group) {
  std::vector<std::string> names;
  for (const Variable& variable : group.variables()) {
    Array array(backend.storage(group.dtype()), variable.shape);
    backend.download(array.bytes, group.data() + variable.offset * size_of(array.dtype));
    if (!std::ranges::all_of(array.values<double>(), [](double value) { return std::isfinite(value); })) {
      names.push_back(variable.name);
    }
  }
  return names;
}

}  // namespace

std::string first_bad_tensor(Backend& backend, const State& state, double loss) {
  for (const VariableGroup* group : state.origins_of("encoder")) {
    const std::vector<std::string> names = bad_variables(backend, *group);
    if (names.empty()) continue;
    const size_t statistic = names[0].rfind(".running_");
    return (statistic == std::string::npos ? "" : "the input of ") + group->name() + "." +
           names[0].substr(0, statistic);
  }
  if (!std::isfinite(loss)) return "the loss";
  const VariableGroup* gradients = state.find("gradient");
  const std::vector<std::string> names = gradients ? bad_variables(backend, *gradients) : std::vector<std::string>();
  return names.empty() ? "a gradient" : "the gradient of " + gradients->source()->name() + "." + names.back();
}

}  // namespace tacit
