// Each registers the benchmarks of one file, which covers a family of the ops in kernels/ops.
#pragma once

namespace tacit::cpu_benchmark {

void add_activation_ops();
void add_batch_norm_ops();
void add_contrastive_ops();
void add_dense_ops();
void add_identity_ops();
void add_image_ops();
void add_optimizer_ops();
void add_plain_ops();
void add_soft_label_ops();
void add_transformer_ops();
void add_view_ops();

}  // namespace tacit::cpu_benchmark
