// A matrix of features for graphs to take rows from. It is uploaded once, and then only the rows' numbers are fed.
#pragma once

#include "evaluate/features.h"

namespace tacit {

// A CPU reads the features where they lie. Where they would take over half of a GPU's free memory, the rows themselves
// are fed instead.
class DeviceRows {
 public:
  // The session and the features' values must outlive it.
  DeviceRows(const Session& session, const Features& features);

  int64_t rows() const { return rows_; }
  int64_t width() const { return width_; }

  // Adds one input to the graph, and returns fp32 [count, width].
  Tensor trace(Graph& graph, int64_t count) const;
  // That input's feed.
  Array select(const std::vector<int32_t>& rows) const;
  // For `count` rows from `first` on. Past the end, the last row repeats.
  Array select_run(int64_t first, int64_t count) const;

 private:
  std::span<const float> values_;
  int64_t rows_, width_;
  Buffer resident_;
};

// Gives `take` the outputs of `layers` for each row in turn. Those map fp32 [N, width] to fp32 [N, any], and each
// further input that they add to the graph has its feed in `more`.
using TakeRowOutputs = std::function<void(int64_t row, std::span<float> outputs)>;
void for_outputs(const Session& session, const Features& features, const std::function<Tensor(const Tensor&)>& layers,
                 const std::vector<Feed>& more, const TakeRowOutputs& take);
// The same for the products with each row of fp32 `matrix`.
void for_products(const Session& session, const Features& features, const Array& matrix, const TakeRowOutputs& take);

}  // namespace tacit
