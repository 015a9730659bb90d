// The named workloads that `bench` times and `plan` counts.
#pragma once

#include "train/recipe.h"
#include "weights/model.h"

namespace tacit::cli {

// A training command, as a workload's name stands for it.
struct TrainingWorkload {
  Trainable method;
  Settings settings;
};
// Without `data` it trains on noise.
TrainingWorkload training_workload(const std::string& name, int64_t batch, int64_t bn_groups,
                                   const std::filesystem::path& data);

// The network of embed-vits14, and its features for a batch, with its variables declared in `state`.
Model embedding_workload();
Tensor trace_embedding(Graph& graph, State& state, DType precision, int64_t rows);
// Random ones for that network, which is also the teacher of distill-r18.
NamedArrays embedding_weights();

// The step of the first rank as a GPU runs it. Its variables are declared in `state`, and are not allocated. The
// groups of a frozen teacher are gone, so the trace can be counted and not run.
Trace gpu_step(TrainingWorkload workload, State& state, Ranks ranks, DType precision, const ProgramOptions& options);

int64_t default_batch(const std::string& workload, bool on_gpu);
int64_t default_bn_groups(const std::string& workload, Ranks ranks);

}  // namespace tacit::cli
