// Counts a step's work from its planned graph, without running it.
#include <fmt/core.h>

#include "engine/error.h"
#include "engine/gpu_launches.h"
#include "engine/reference/reference_backend.h"
#include "engine/work.h"
#include "io/json.h"
#include "tools/cli/command.h"
#include "tools/cli/workloads.h"

namespace tacit::cli {
namespace {

struct GpuWork {
  Work work;
  int64_t launches = 0;

  void operator+=(const GpuWork& more) {
    work += more.work;
    launches += more.launches;
  }
};

Json json_of_work(const GpuWork& counted) {
  const Work& work = counted.work;
  return {{"nodes", work.nodes}, {"launches", counted.launches}, {"bytes", work.bytes}, {"flops", work.flops}};
}

// What the first rank gives to a collective. Of an all-to-all, only the pieces for other ranks count.
Json json_of_collective(const Trace& trace, const Node& node) {
  Json json{{"op", name_of(node.op)}, {"phase", node.phase}};
  if (const auto* sum = std::get_if<op::AllReduce>(&node.op)) {
    json["bytes"] = sum->count * size_of(sum->x.dtype);
    json["background"] = sum->background;
  } else if (const auto* gather = std::get_if<op::AllGather>(&node.op)) {
    json["bytes"] = gather->count * size_of(gather->x.dtype);
  } else if (const auto* swap = std::get_if<op::AllToAll>(&node.op)) {
    json["bytes"] = (trace.values[swap->x.value].count - swap->send_counts[0]) * size_of(swap->x.dtype);
  }
  return json;
}

// The step of the first rank.
Trace trace_workload(Settings& settings, State& state) {
  const std::string workload = settings.text("workload"), precision = settings.text("precision", "bf16");
  if (workload.empty()) throw InputError("plan needs a workload. See `tacit plan --help`.");
  const Ranks ranks{0, static_cast<int>(settings.integer("gpus", 1))};
  const int64_t groups = settings.integer("bn-groups", default_bn_groups(workload, ranks));
  const int64_t batch = settings.integer("batch", 256);
  const DType dtype = precision == "bf16" ? DType::bf16 : precision == "fp16" ? DType::f16 : DType::f32;
  const ProgramOptions options{.fuse = !settings.flag("no-fusion"), .speedups = speedups_of(settings)};
  if (workload == "embed-vits14") {
    Graph graph;
    return optimize(graph, {trace_embedding(graph, state, dtype, ceil_div(batch, ranks.count))}, options, true);
  }
  return gpu_step(training_workload(workload, batch, groups, {}), state, ranks, dtype, options);
}

int run_plan(Settings& settings, Watchdog& world, Observer& /*observer*/, bool /*json*/) {
  const auto backend = make_reference_backend(world);  // State needs one, though nothing is allocated.
  State state(*backend);
  const Trace trace = trace_workload(settings, state);
  if (settings.flag("list")) {
    fmt::print("{}", to_string(trace));
    return 0;
  }

  std::vector<size_t> value_bytes;
  value_bytes.reserve(trace.values.size());
  for (const Value& value : trace.values) value_bytes.push_back(value.count * size_of(value.dtype));
  const Speedups speedups = speedups_of(settings);
  GpuWork total;
  std::map<std::string, GpuWork> by_op;
  auto collectives = Json::array();
  for (const Node& node : trace.nodes) {
    if (is_collective(node.op)) {
      collectives.emplace_back(json_of_collective(trace, node))["work_before"] = json_of_work(total);
      continue;
    }
    const GpuWork work{work_of(trace, node), gpu_launches(node.op, speedups)};
    total += work;
    by_op[std::string(name_of(node.op))] += work;
  }
  Json json = json_of_work(total);
  json["activation_bytes"] = plan_memory(trace, value_bytes, std::vector<size_t>(trace.nodes.size())).bytes;
  for (const auto& [name, work] : by_op) json["ops"][name] = json_of_work(work);
  json["collectives"] = collectives;
  fmt::print("{}\n", json_text(json, 2));
  return 0;
}

}  // namespace

Subcommand plan_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {{"plan",
           "Count the launches, bytes and arithmetic of a workload's step on a GPU",
           "  tacit plan moco-r50-224 --batch 256 --precision bf16",
           {{.name = "workload",
             .type = text,
             .role = launch,
             .help = "What to count",
             .choices = {"moco-r18-32", "moco-r50-224", "paws-wrn-32", "embed-vits14", "finetune-vits14", "dino-vits16",
                         "distill-r18"},
             .positional = true},
            {"batch", integer, launch, "Images a step, over all GPUs (256)", 1},
            {"gpus", integer, launch, "Count the first of so many ranks, and list its collectives (1)", 1, 4096},
            {"bn-groups", integer, launch, "Batch-norm groups (1; for MoCo, one for each GPU)", 1},
            {.name = "precision",
             .type = text,
             .role = launch,
             .help = "Of activations (bf16)",
             .choices = {"fp32", "tf32", "bf16", "fp16"}},
            {"no-fusion", flag, launch, "Count the graph as it was traced"},
            without_setting(),
            {"list", flag, launch, "Print a line for each node instead"}}},
          run_plan,
          nullptr,
          false};
}

}  // namespace tacit::cli
