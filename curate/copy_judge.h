// Whether an image and one of its neighbours are copies of one picture. Pixels decide, where there are any.
#pragma once

#include <mutex>

#include "curate/looks.h"
#include "evaluate/neighbour_graph.h"

namespace tacit {

// The cosine of an image's features with themselves, as another batch may round them.
constexpr float same_features = 0.99999F;

class CopyJudge {
 public:
  // Both must outlive it. Rows that are not in the graph have empty lists.
  CopyJudge(const NeighbourLists& neighbours, const Looks& looks);

  // Threads may call it at once.
  bool operator()(int64_t row, Neighbour other);

 private:
  struct Strangers {
    std::once_flag measured;
    float likeness = 0;
  };

  bool has_lookalikes(int64_t row) const { return framed_alike_ || looks_[row]->plain; }
  float likeness_of_strangers(int64_t row);
  bool features_stand_out(int64_t row, Neighbour other) const;

  const NeighbourLists& neighbours_;
  const Looks& looks_;
  bool framed_alike_;
  float usual_reach_;
  std::vector<Strangers> strangers_;
};

}  // namespace tacit
