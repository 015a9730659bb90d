#include "evaluate/device_rows.h"

#include <algorithm>

#include "engine/ops.h"

namespace tacit {

DeviceRows::DeviceRows(const Session& session, const Features& features)
    : values_(features.values), rows_(features.rows()), width_(features.width) {
  Backend& backend = *session.backend;
  if (values_.empty() || backend.storage(DType::f32) != DType::f32) return;
  const std::span bytes = std::as_bytes(values_);
  if (!backend.asynchronous()) {
    // Only GatherRows reads it, whose CPU kernel needs no alignment.
    resident_ = Buffer(Buffer(), const_cast<std::byte*>(bytes.data()));
  } else if (bytes.size() <= session.spare_bytes() / 2) {
    resident_ = backend.allocate(bytes.size());
    backend.upload(resident_.get(), bytes);
  }
}

Tensor DeviceRows::trace(Graph& graph, int64_t count) const {
  if (!resident_) return graph.input(DType::f32, {count, width_});
  return gather_rows(graph.resident(resident_, DType::f32, {rows_, width_}), graph.input(DType::i32, {count}));
}

Array DeviceRows::select(const std::vector<int32_t>& rows) const {
  if (resident_) return Array::of({std::ssize(rows)}, rows);
  Array selected(DType::f32, {std::ssize(rows), width_});
  const size_t row_bytes = width_ * sizeof(float);
  for (size_t i = 0; i < rows.size(); ++i)
    std::memcpy(&selected.bytes[i * row_bytes], &values_[rows[i] * width_], row_bytes);
  return selected;
}

Array DeviceRows::select_run(int64_t first, int64_t count) const {
  std::vector<int32_t> rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = static_cast<int32_t>(std::min(first + i, rows_ - 1));
  return select(rows);
}

void for_outputs(const Session& session, const Features& features, const std::function<Tensor(const Tensor&)>& layers,
                 const std::vector<Feed>& more, const TakeRowOutputs& take) {
  constexpr int64_t most_rows = 2048;
  if (features.rows() == 0) return;
  const int64_t block = std::min(most_rows, features.rows());
  const DeviceRows rows(session, features);
  Graph graph;
  const Tensor outputs = layers(rows.trace(graph, block));
  Program program(graph, {outputs}, *session.backend, session.program);
  for (int64_t first = 0; first < features.rows(); first += block) {
    const Array selection = rows.select_run(first, block);
    std::vector<Feed> feeds{selection};
    feeds.insert(feeds.end(), more.begin(), more.end());
    std::vector<float> values = program.run(feeds)[0].values<float>();
    for (int64_t row = first; row < std::min(first + block, features.rows()); ++row) {
      take(row, std::span(values).subspan((row - first) * outputs.size(1), outputs.size(1)));
    }
  }
}

void for_products(const Session& session, const Features& features, const Array& matrix, const TakeRowOutputs& take) {
  const auto products = [&](const Tensor& rows) {
    return matmul(rows, rows.graph().input(DType::f32, matrix.shape), {.b = true});
  };
  for_outputs(session, features, products, {matrix}, take);
}

}  // namespace tacit
