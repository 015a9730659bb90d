// A small Vision Transformer with patches of 4 pixels, in a graph of its own, with weights that all matter.
#pragma once

#include "engine/random.h"
#include "models/vit.h"
#include "tools/selftest/selftest.h"

namespace tacit::testing {

struct VitTrial {
  VitTrial(Backend& backend, const std::string& details, MemorySaving saving = {})
      : backend(backend),
        vit(Vit::named("vit_tiny_patch4", {.details = details}).value_or(Vit())),
        state(backend),
        parameters(state, "encoder", DType::f32),
        graph({}, saving),
        in(graph, DType::f32) {}

  Scope scope(const Mode& mode) { return {graph, parameters, mode}; }

  // Of the sum of `y`, by all the variables in a row.
  Tensor gradient(const Tensor& y) {
    std::vector<Tensor> leaves;
    for (const Variable& variable : parameters.weights->variables())
      leaves.push_back(graph.variable(*parameters.weights, variable));
    Tensor all;
    for (const Tensor& each : graph.gradients(sum(y), leaves)) {
      all = all ? concat(all, each.reshaped({each.count()}), 0) : each.reshaped({each.count()});
    }
    return all;
  }

  // A new network's biases are 0 and its branches faint, which would hide faults in both.
  void draw_weights() {
    NamedArrays weights = state.initial_values(0);
    for (auto& [name, array] : weights) {
      std::vector<float> values = array.values<float>();
      Random random(0, name);
      for (float& value : values) value += 0.15F * random.normal();
      array = Array::of(array.shape, values);
    }
    state.write(weights);
  }

  std::vector<Feed> feeds() const { return {in.arrays.begin(), in.arrays.end()}; }

  std::vector<Array> run(const std::vector<Tensor>& outputs) {
    draw_weights();
    return Program(graph, outputs, backend).run(feeds());
  }

  Backend& backend;
  Vit vit;
  State state;
  Parameters parameters;
  Graph graph;
  selftest::Inputs in;
};

}  // namespace tacit::testing
