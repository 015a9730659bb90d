#include "engine/program.h"

#include <fmt/core.h>

#include <stdexcept>

#include "engine/cpu_passes.h"
#include "engine/gpu_passes.h"
#include "engine/state.h"

namespace tacit {

Trace optimize(const Graph& graph, const std::vector<Tensor>& outputs, const ProgramOptions& options, bool for_gpu) {
  Trace trace = graph.trace();
  for (const Tensor& output : outputs) {
    require(&output.graph() == &graph, "a program", "outputs of its own graph", {output});
    trace.outputs.push_back(output.value());
  }
  prune(trace);
  if (!options.fuse) return trace;
  const Speedups& on = options.speedups;
  if (for_gpu && on.early_pooling) pool_before_normalizing(trace);
  fuse(trace);
  prune(trace);
  if (for_gpu && on.paired_norms) pair_shortcut_norms(trace);
  if (for_gpu && on.product_biases) add_biases_in_products(trace);
  elide_assignments(trace);
  overlap_collectives(trace, for_gpu && on.late_buckets);
  if (for_gpu && on.joint_widening) widen_jointly(trace);
  if (for_gpu && on.second_stream) overlap_weight_gradients(trace);
  return trace;
}

Program::Program(const Graph& graph, const std::vector<Tensor>& outputs, Backend& backend,
                 const ProgramOptions& options)
    : backend_(&backend), options_(options), trace_(optimize(graph, outputs, options, backend.has_gpu_kernels())) {
  // The extra pass is small beside a CPU's convolutions. A GPU is bound by memory, and would pay dearly for it.
  if (options.fuse && !backend.has_gpu_kernels()) renormalize(trace_);
  if (options.fuse && backend.has_cpu_kernels()) {
    pack_linear_layers(trace_, backend, options.eight_bits);
    measure_in_convolutions(trace_);
    hoist_frozen(trace_);
  }
  for (Value& value : trace_.values) {
    value.dtype = backend.storage(value.dtype);
    value_bytes_.push_back(value.count * size_of(value.dtype));
  }
  std::vector<size_t> scratch_bytes;
  for (Node& node : trace_.nodes) {
    for_each_operand(node.op, [&](Operand& operand, Access) { operand.dtype = backend.storage(operand.dtype); });
    scratch_bytes.push_back(kernels_.emplace_back(backend.lower(node.op)).scratch_bytes);
  }
  plan_ = plan_memory(trace_, value_bytes_, scratch_bytes);
  converted_feeds_.resize(trace_.inputs.size());
  for (const Tensor& output : outputs) results_.emplace_back(backend.storage(output.dtype()), output.shape());
}

void Program::load() {
  if (options_.reuse_memory) memory_.push_back(backend_->allocate(std::max<size_t>(plan_.bytes, 1)));
  const auto place = [&](size_t offset, size_t bytes) -> std::byte* {
    if (bytes == 0) return nullptr;
    return options_.reuse_memory ? memory_[0].get() + offset : memory_.emplace_back(backend_->allocate(bytes)).get();
  };

  std::vector<std::byte*> addresses(trace_.values.size());
  const auto memory_of = [&](int index) {
    const Value& value = trace_.values[index];
    std::byte*& address = addresses[index];
    if (value.memory) address = value.memory.get();
    if (address == nullptr) {
      address = value.group ? value.group->data() + value.offset * size_of(value.dtype)
                            : place(plan_.value_offsets[index], value_bytes_[index]);
      if (value.kind == Value::Kind::constant) backend_->upload(address, value.contents.as(value.dtype).bytes);
    }
    return std::span(address, value_bytes_[index]);
  };

  Schedule schedule;
  for (size_t i = 0; i < trace_.nodes.size(); ++i) {
    Op op = trace_.nodes[i].op;
    for_each_operand(op, [&](Operand& operand, Access) { operand.data = memory_of(operand.value).data(); });
    schedule.steps.push_back({std::move(op), kernels_[i], place(plan_.scratch_offsets[i], kernels_[i].scratch_bytes),
                              trace_.nodes[i].phase, trace_.nodes[i].beside, trace_.nodes[i].once});
  }
  for (const int value : trace_.inputs) schedule.inputs.push_back(memory_of(value));
  for (const int value : trace_.outputs) schedule.outputs.push_back(memory_of(value));
  executable_ = backend_->load(std::move(schedule));
}

void Program::launch(const std::vector<Feed>& feeds) {
  if (in_flight_ == 2) throw std::invalid_argument("a program has two runs in flight; collect one first");
  if (feeds.size() != trace_.inputs.size()) {
    throw std::invalid_argument(fmt::format("a program with {} inputs was fed {}", trace_.inputs.size(), feeds.size()));
  }
  std::vector<std::span<const std::byte>> bytes;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Value& input = trace_.values[trace_.inputs[i]];
    const auto count = static_cast<int64_t>(feeds[i].bytes.size() / size_of(feeds[i].dtype));
    if (count > input.count) {
      throw std::invalid_argument(fmt::format("input {} holds {} elements, and was fed {}", i, input.count, count));
    }
    bytes.push_back(feeds[i].bytes);
    if (feeds[i].dtype == input.dtype) continue;
    Array& converted = converted_feeds_[i];
    converted.bytes.resize(count * size_of(input.dtype));
    convert(feeds[i].bytes.data(), feeds[i].dtype, converted.bytes.data(), input.dtype, count);
    bytes.back() = converted.bytes;
  }
  if (!executable_) load();
  executable_->launch(bytes);
  ++in_flight_;
}

const std::vector<Array>& Program::collect() {
  if (in_flight_ == 0) throw std::invalid_argument("a program has no run to collect");
  std::vector<std::span<std::byte>> bytes;
  bytes.reserve(results_.size());
  for (Array& result : results_) bytes.emplace_back(result.bytes);
  --in_flight_;
  executable_->collect(bytes);
  return results_;
}

}  // namespace tacit
