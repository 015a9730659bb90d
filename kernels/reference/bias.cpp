#include "kernels/ops/bias.h"

#include <algorithm>

namespace tacit::reference {

void run(const op::Bias& op) {
  for (int64_t i = 0; i < op.rows * op.channels; ++i) {
    const double residual = op.residual ? op.residual.as<double>()[i] : 0;
    const double sum = op.x.as<double>()[i] + op.bias.as<double>()[i % op.channels] + residual;
    op.y.as<double>()[i] = op.activation == op::Activation::relu && sum < 0 ? 0 : sum;
  }
}

void run(const op::BiasGrad& op) {
  std::fill_n(op.dbias.as<double>(), op.channels, 0.);
  for (int64_t i = 0; i < op.rows * op.channels; ++i) {
    const bool passes = op.activation == op::Activation::none || op.y.as<double>()[i] > 0;
    const double g = passes ? op.dy.as<double>()[i] : 0;
    if (op.dx) op.dx.as<double>()[i] = g;
    op.dbias.as<double>()[i % op.channels] += g;
  }
}

}  // namespace tacit::reference
