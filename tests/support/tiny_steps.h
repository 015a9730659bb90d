// A few whole training steps on seeded pixels, for any method, back end and rank count.
#pragma once

#include "engine/optimizer.h"
#include "engine/program.h"
#include "objectives/per_step.h"

namespace tacit::testing {

struct TinyResult {
  NamedArrays before, after;
  // For each step, as means over ranks.
  std::vector<double> losses, applied;
  std::map<std::string, std::vector<double>> metrics;
  NamedArrays fed;  // This rank's per-step inputs, as "STEP.INPUT".
};

// An image has a colour of its own, which all its views share, under noise.
struct TinyView {
  int64_t batch, side;  // The batch is over all ranks.
  int stream = 0;       // Views of one stream show the same images.
  int64_t width = side;
  int64_t bands = 0;  // Of fp32 levels, in place of 8-bit RGB.

  // The whole batch's pixels, if this is view `view` of the step.
  Array images(int step, int view) const;
};

struct TinyStep {
  Tensor loss;
  std::map<std::string, Tensor> metrics;
  Update update;
};

struct TinySteps {
  std::vector<TinyView> views;
  int steps;
  double rate;        // Step t uses rate / (t + 1).
  double loss_scale;  // The first, for fp16.
  ProgramOptions program;
  bool used_statistics = false;  // The running statistics start at random, and not at 0 and 1.
  MemorySaving saving;
  uint64_t seed = 7;  // Of the weights.
  // Rounding flips the ReLUs whose input is near 0, and each flip changes the gradient by far more than the rounding.
  // With a margin, biases hold each channel that many deviations on or off, and a PReLU bends little.
  double kink_margin = 0;
  std::function<void(NamedArrays&)> adjust_start;  // Optional.

  // The further inputs that `trace` has added to the graph.
  struct Computed {
    Array values;
    std::function<void(int64_t step, Array& values)> fill;
  };
  std::vector<Computed> per_step;
  // Adds them.
  PerStep inputs_of(Graph& graph);

  // Keeps two steps in flight. `trace` is given this rank's rows of the views. Without `world` there is one rank.
  using Tracer = std::function<TinyStep(const std::vector<Tensor>& views, const Tensor& rate)>;
  TinyResult run(Backend& backend, Communicator* world, State& state, const Tracer& trace) const;
};

// Whether a tensor is a student's or a teacher's, and not the optimiser's.
bool is_of_a_network(const std::string& name);

Tensor standardized(const Scope& scope, const Tensor& pixels);

// The largest relative error of the losses, the metrics and, for each kind of state, of its change over the run.
// Accuracies are left out, as rounding moves them in jumps.
double largest_difference(const TinyResult& actual, const TinyResult& expected);

// Rounding scatters a variable's velocity, and a fault shrinks, grows or turns it. So this is the largest, over the
// filters and matrices, of |1 - s|, where s times the expected velocity is the nearest to the actual one.
double largest_scale_error(const TinyResult& actual, const TinyResult& expected);

}  // namespace tacit::testing
