// The table of architectures.

#include "models/architecture.h"
#include "engine/error.h"
#include "engine/reference/reference_backend.h"
#include "tests/support/catch.h"

namespace tacit {
namespace {

TEST_CASE("trunks have the published parameter counts, and know their feature widths") {
  const auto [name, width, small_stem, expected] =
      GENERATE(table<std::string, double, bool, int64_t>({{"resnet18", 1, false, 11176512},
                                                          {"resnet18", 1, true, 11168832},
                                                          {"resnet34", 1, false, 21284672},
                                                          {"resnet50", 1, false, 23508032},
                                                          {"resnet50", 2, false, 93907072},
                                                          {"resnet101", 1, false, 42500160},
                                                          {"resnet152", 1, false, 58143808},
                                                          {"resnet200", 1, false, 62624832},
                                                          {"resnet50w2", 1, false, 93907072},
                                                          {"resnet50w4", 1, false, 375378176},
                                                          {"resnet151", 1, false, 58143808},
                                                          {"wide_resnet28w2", 1, true, 1468352},
                                                          {"spherenet20", 1, true, 14016192}}));
  SingleProcess alone;
  const auto backend = make_reference_backend(alone);
  State state(*backend);
  const Parameters parameters(state, "encoder", DType::f32);
  Graph graph;
  const Trunk trunk = trunk_named(name, {width, small_stem});
  CHECK(trunk(Scope(graph, parameters, {}), graph.input(DType::f32, {1, 33, 47, 3})).size(1) == trunk.feature_width);
  int64_t count = 0;
  for (const Variable& variable : parameters.weights->variables()) count += element_count(variable.shape);
  CHECK(count == expected);
}

TEST_CASE("a name that is no trunk's is refused") {
  const std::string name =
      GENERATE("", "w2", "resnet19", "resnet50w", "resnet50w0", "resnet50w2x", "wide_resnet", "wide_resnet28",
               "wide_resnetw2", "wide_resnet27w2", "wide_resnet4w2", "wide_resnet28w-1", "wide_resnet50_2");
  CHECK_THROWS_AS(trunk_named(name), InputError);
  CHECK_THROWS_WITH(trunk_named(name), ContainsSubstring("--arch " + name + " is not a model"));
}

}  // namespace
}  // namespace tacit
