// The bottom layer of a hierarchical navigable small world (Malkov and Yashunin, 2018). A search starts at its own
// node, and so needs no layers above. The module tacit_hnsw implements it with FAISS.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tacit {

class HnswIndex {
 public:
  virtual ~HnswIndex() = default;

  // Nodes are compared by the distance of their rows. Those past the index's most `links` are dropped.
  virtual void set(int64_t node, std::span<const float> row, std::span<const int32_t> links) = 0;
  // [nodes, k]: those nearest to each of these, itself among them, or -1. A search starts at the node itself, and keeps
  // `effort` candidates.
  virtual std::vector<int64_t> nearest(std::span<const int32_t> nodes, int k, int effort, int threads) = 0;
};

}  // namespace tacit

// Every node must be set before the first search. The caller owns it.
extern "C" tacit::HnswIndex* tacit_make_hnsw_index(int64_t nodes, int64_t width, int links);
