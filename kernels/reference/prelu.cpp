#include "kernels/ops/prelu.h"

#include <algorithm>

namespace tacit::reference {

void run(const op::Prelu& op) {
  for (int64_t i = 0; i < op.rows * op.channels; ++i) {
    const int64_t c = i % op.channels;
    const double z = op.x.as<double>()[i] + (op.bias ? op.bias.as<double>()[c] : 0);
    op.y.as<double>()[i] =
        (z > 0 ? z : op.slopes.as<double>()[c] * z) + (op.residual ? op.residual.as<double>()[i] : 0);
  }
}

void run(const op::PreluGrad& op) {
  double *dbias = op.sums.as<double>(), *dslopes = dbias + op.channels;
  std::fill_n(dbias, 2 * op.channels, 0.);
  for (int64_t i = 0; i < op.rows * op.channels; ++i) {
    const int64_t c = i % op.channels;
    const double z = op.x.as<double>()[i] + (op.bias ? op.bias.as<double>()[c] : 0), dy = op.dy.as<double>()[i];
    op.dx.as<double>()[i] = z > 0 ? dy : op.slopes.as<double>()[c] * dy;
    dbias[c] += op.dx.as<double>()[i];
    dslopes[c] += z > 0 ? 0 : z * dy;
  }
}

}  // namespace tacit::reference
