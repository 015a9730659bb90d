#include "models/architecture.h"

#include <fmt/ranges.h>

#include <vector>

#include "engine/error.h"

// A line for each family, whose file defines NAME_architecture().
#define TACIT_ARCHITECTURES(X) \
  X(resnet)                    \
  X(wide_resnet)               \
  X(quick_net)                 \
  X(sphere_net)                \
  X(vit)

namespace tacit {

#define TACIT_DECLARE(name) Architecture name##_architecture();
TACIT_ARCHITECTURES(TACIT_DECLARE)

namespace {

#define TACIT_LIST(name) name##_architecture(),
std::vector<Architecture> architectures() { return {TACIT_ARCHITECTURES(TACIT_LIST)}; }

}  // namespace

std::string architecture_names() {
  std::vector<std::string_view> names;
  for (const Architecture& family : architectures()) names.push_back(family.names);
  return fmt::format("{}", fmt::join(names, "; "));
}

Architecture architecture_of(std::string_view name) {
  for (const Architecture& family : architectures()) {
    if (family.named(name, {})) return family;
  }
  throw InputError(fmt::format("--arch {} is not a model. Choose from these: {}.", name, architecture_names()));
}

Trunk trunk_named(std::string_view name, const TrunkOptions& options) {
  return architecture_of(name).named(name, options).value_or(Trunk());
}

}  // namespace tacit
