// The sections of a report that say which classes a classifier gets right, and what it takes the others for.
#pragma once

#include <map>

#include "commands/report/network.h"

namespace tacit {

class Confusion {
 public:
  // Over the predictions for images that have a label. The classifier's `classes` match theirs by name.
  Confusion(const Seen& seen, std::vector<std::string> classes);

  // Bars, the worst class first. `images` says what was scored, and `standing` is a sentence on them.
  std::string by_class(const std::string& images, const std::string& standing) const;
  // The matrix, or its most confused part, beside a list of the commonest mistakes.
  std::string matrix() const;

 private:
  struct Mistake {
    int truth, guess;
    int64_t images;
  };
  bool taught(int label) const { return label < taught_; }
  std::vector<int> shown_classes() const;
  std::string row_of(const std::string& name, const std::vector<int>& labels, const std::vector<int>& columns) const;
  std::string mistakes_table() const;

  Accuracy accuracy_;
  std::vector<std::string> names_;              // The classifier's classes, and then those that it was not taught.
  int taught_;                                  // How many are the classifier's.
  std::vector<std::map<int, int64_t>> counts_;  // By true class and then by guess, which is -1 for none.
  std::vector<int64_t> sizes_;                  // By true class.
  std::vector<Mistake> mistakes_;               // The commonest first.
};

}  // namespace tacit
