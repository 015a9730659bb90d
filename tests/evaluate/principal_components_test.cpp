// Principal components, on points whose axes are known.
#include "evaluate/principal_components.h"
#include "tests/support/catch.h"

namespace tacit {
namespace {

TEST_CASE("the principal axes of a turned box are its sides, the longest first") {
  std::vector<double> corners;
  for (const double a : {-5, 5}) {
    for (const double b : {-2, 2}) corners.insert(corners.end(), {1 + 0.6 * a - 0.8 * b, 2 + 0.8 * a + 0.6 * b, 3});
  }
  const auto [mean, axes, variances] = principal_components(corners, 3, 5);
  const auto near = [](const std::vector<double>& values) { return Catch::Matchers::Approx(values).margin(1e-12); };
  CHECK_THAT(mean, near({1, 2, 3}));
  CHECK_THAT(variances, near({25, 4, 0}));
  CHECK_THAT(axes.at(0), near({0.6, 0.8, 0}));
  CHECK_THAT(axes.at(1), near({0.8, -0.6, 0}));
  CHECK_THAT(eigenvalues_of(std::vector<double>{2, 1, 1, 2}, 2), near({3, 1}));
}

}  // namespace
}  // namespace tacit
