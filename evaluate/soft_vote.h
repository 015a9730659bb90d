// The vote of a whole bank, in which a row weighs exp(cosine / temperature). The device adds up each class.
#pragma once

#include "evaluate/cosines.h"

namespace tacit {

class SoftVote {
 public:
  // Both sets of rows must outlive it. `labels` has the class of each row of the bank.
  SoftVote(const Session& session, const DeviceRows& queries, const DeviceRows& bank, std::vector<int32_t> labels,
           int64_t classes, double temperature);

  // For the block of queries that starts at `first`: [queries, classes], where a cosine of 1 weighs 1.
  // `own_row(query)` is a row of the bank that does not vote on it, or -1.
  std::vector<double> run(int64_t first, const std::function<int64_t(int64_t query)>& own_row);

 private:
  std::vector<Tensor> trace();

  Cosines cosines_;
  std::vector<int32_t> labels_;
  int64_t classes_;
  double temperature_;
  Graph graph_;
  Program program_;
};

}  // namespace tacit
