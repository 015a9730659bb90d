#include "engine/recompute.h"

#include <fmt/core.h>

#include "engine/error.h"
#include "engine/ops.h"

namespace tacit {

Tensor recomputable(const Tensor& x, const Subnetwork& subnetwork) {
  return x.graph().saving().recompute ? x.graph().recomputed(x, subnetwork) : subnetwork(x);
}

Tensor in_parts(const Tensor& rows, const Subnetwork& subnetwork) {
  Graph& graph = rows.graph();
  const int parts = graph.saving().parts;
  if (parts == 1) return subnetwork(rows);
  if (rows.size(0) % parts != 0) {
    throw InputError(
        fmt::format("--accumulate {} must divide the {} images that each rank gives the network at once. "
                    "Change it or --batch, or use --recompute.",
                    parts, rows.size(0)));
  }
  const int64_t count = rows.size(0) / parts;
  Tensor joined;
  for (int part = 0; part < parts; ++part) {
    const Subnetwork on_part = [=](const Tensor& all) { return subnetwork(slice(all, 0, part * count, count)); };
    graph.pass = {part, parts};
    // The backward pass starts with the last part, whose activations may as well stay.
    const Tensor result = part + 1 < parts ? graph.recomputed(rows, on_part) : on_part(rows);
    joined = joined ? concat(joined, result, 0) : result;
  }
  graph.pass = {};
  return joined;
}

}  // namespace tacit
