// A few whole fine-tuning steps of a very small Vision Transformer: AdamW, layer-wise decay, clipping and drop path.
#pragma once

#include "models/vit.h"
#include "tests/support/tiny_steps.h"

namespace tacit::testing {

// A new ViT attends to all tokens alike, and its biases are 0, which would hide most faults. These weights keep the
// size of what passes through them, as trained ones do.
void as_if_trained(NamedArrays& arrays);

struct TinyVit {
  // With LayerScale and registers. The images have 3 x 5 patches and pixels left over, so the positions are resized.
  Vit vit{
      .patch = 4, .dim = 24, .depth = 3, .heads = 3, .mlp_dim = 40, .registers = 2, .layer_scale = 0.7, .grid{4, 4}};
  TinyView view{.batch = 6, .side = 13, .width = 22};
  int64_t classes = 5;
  // AdamW's own epsilon of 1e-8 would turn a gradient that is only rounding, as that of k's bias is, into a whole step.
  OptimizerOptions optimizer{
      .kind = OptimizerOptions::Kind::adamw, .epsilon = 1e-3, .clip_norm = 1, .rule = decay_weights(0.3)};
  double layer_decay = 0.75, drop_path = 0.4;
  DType precision = DType::f32;
  ProgramOptions program;
  MemorySaving saving;
  int steps = 3;
  double rate = 0.003;      // Step t uses rate / (t + 1).
  double loss_scale = 256;  // The first, for fp16.

  // Gated, without LayerScale or registers, and on the stored grid of positions.
  TinyVit with_swiglu() const;
  // Two blocks with two heads of 64 channels, as the published models' are, and 73 tokens: more than a tile of 64.
  TinyVit with_wide_heads() const;

  std::vector<TinyView> views() const { return {view}; }
  // The per-step inputs are the labels, and then any draws for drop path.
  TinyResult run(Backend& backend, Communicator* world = nullptr) const;
};

}  // namespace tacit::testing
