// What every method chooses for a Vision Transformer, in place of a recipe that was made for convolutions under batch
// norm. SGD and LARS train one badly, and at their usual rates erase what a pretrained one knows.
#pragma once

#include "engine/optimizer.h"
#include "objectives/drop_path.h"
#include "weights/model.h"

namespace tacit {

// From pretrained weights: --layer-decay, and in a gentle run --trunk-rate.
inline constexpr double transformer_layer_decay = 0.75, transformer_trunk_rate = 0.05;
inline constexpr double adamw_weight_decay = 0.05, adamw_clip_norm = 1;

// Whether the rates here suit the run: the model is a transformer, and no --optimizer has chosen a kind of SGD.
bool has_transformer_rates(const Settings& settings, const Model& model);

// With --weight-decay on filters and matrices, and clipping, at --clip-norm if the method has that.
OptimizerOptions resolve_adamw(Settings& settings);
// The peak rate. It is lower where every layer of pretrained weights is to train.
double adamw_rate(Settings& settings, int64_t batch);
double adamw_warmup_epochs(int64_t epochs);

SettingSpec drop_path_setting();
// Nothing is dropped from other trunks. Throws InputError if --drop-path asks for that.
DropPathOptions resolve_drop_path(Settings& settings, const Model& model);

// The most images that a default batch may have, if the gradient passes through so many `views` of each. It is a
// power of two whose activations take about 6 GB at most in FP32. Other trunks have no such limit.
int64_t batch_limit(const Model& model, int64_t views = 1);

}  // namespace tacit
