// The convolutions of a real step at its real batch, for which a library picks other algorithms than for small cases.
#pragma once

#include "tools/selftest/selftest.h"

namespace tacit::selftest {

struct ConvLayer {
  op::Window window;
  int64_t filters;

  bool operator==(const ConvLayer&) const = default;
  // As in "256x56x56x64 to 128, 3x3/2".
  std::string name() const;
};

// Each shape once, in the order traced.
std::vector<ConvLayer> distinct_convolutions(const Trace& trace);

// y, dx and dw, from x [batch, ...], w and dy.
std::vector<Tensor> three_passes(const ConvLayer& layer, const Tensor& x, const Tensor& w, const Tensor& dy);

// A batch is two random images in a drawn order, so the reference needs only those two. The device compares every
// element of every image itself.
class ConvCheck {
 public:
  // Runs the reference, on the calling thread. The batch must be even.
  ConvCheck(const ConvLayer& layer, DType precision);

  struct Outcome {
    std::string pass, algorithm;
    double error;  // Relative: of the worst image, or of the worst filter.
  };
  // With `cancelling`, all the gradients but two have a negative twin. A weight gradient that loses one image of
  // hundreds is then wrong by far more than 16 bits' rounding.
  std::vector<Outcome> run(Backend& backend, const ProgramOptions& options, bool cancelling) const;

 private:
  ConvLayer layer_;
  DType precision_;
  std::vector<Array> operands_, expected_;  // x, w and dy; y, dx and dw
};

}  // namespace tacit::selftest
