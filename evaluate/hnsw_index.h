// Approximate neighbours from a hierarchical navigable small world (Malkov and Yashunin, 2018).
// The module tacit_hnsw implements it with FAISS.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tacit {

class HnswIndex {
 public:
  virtual ~HnswIndex() = default;

  // rows: [count, width], compared by their distance. They are numbered as they come. One thread links them, so the
  // same calls give the same index.
  virtual void add(std::span<const float> rows) = 0;
  // [nodes, k]: those nearest to each of these, itself among them, or -1. A search starts at the node itself, and keeps
  // `effort` candidates.
  virtual std::vector<int64_t> nearest(std::span<const int32_t> nodes, int k, int effort, int threads) = 0;
};

}  // namespace tacit

// With room for `rows`. The caller owns it.
extern "C" tacit::HnswIndex* tacit_make_hnsw_index(int64_t rows, int64_t width);
