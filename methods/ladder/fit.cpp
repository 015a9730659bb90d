#include "methods/ladder/fit.h"

#include <fmt/core.h>

#include <algorithm>

namespace tacit {

// With as many folds as the usual class has labels, each fold takes alike from all classes.
Folds::Folds(std::vector<int> labels, int64_t classes) : labels(std::move(labels)), fold_of(this->labels.size(), none) {
  auto members = members_of_classes(this->labels, classes);
  std::erase_if(members, [](const auto& rows) { return rows.size() < 2; });
  if (members.empty()) return;
  std::ranges::stable_sort(members, {}, &std::vector<int64_t>::size);
  count = static_cast<int>(std::min<size_t>(members[members.size() / 2].size(), 5));
  int next = 0;
  for (const auto& rows : members) {
    for (const int64_t row : rows) fold_of[row] = next++ % count;
  }
}

KnownLabels Folds::known(int64_t rows, int without) const {
  KnownLabels result(rows, -1);
  for (size_t row = 0; row < labels.size(); ++row) {
    if (without == none || fold_of[row] != without) result[row] = labels[row];
  }
  return result;
}

Fit::Fit(const Folds& folds, int scored, const Matrix& features, const std::function<LinearHead(int)>& fitter,
         double confidence)
    : heads{fitter(Folds::none)}, outcomes{std::vector(folds.labels.size(), Outcomes::unscored)} {
  std::vector<float> scores;
  std::vector<int> labels;
  for (int fold = 0; fold < scored; ++fold) {
    std::vector<int64_t> rows;
    for (int64_t row = 0; row < std::ssize(folds.labels); ++row) {
      if (folds.fold_of[row] == fold) rows.push_back(row);
    }
    const Matrix held_out = heads.emplace_back(fitter(fold))(rows_at(features, rows));
    const std::vector<int> guesses = largest_columns(held_out);
    for (size_t i = 0; i < rows.size(); ++i) {
      labels.push_back(folds.labels[rows[i]]);
      outcomes.of_label[rows[i]] = guesses[i] == labels.back() ? Outcomes::right : Outcomes::wrong;
    }
    scores.insert(scores.end(), held_out.values.begin(), held_out.values.end());
  }
  const float factor = labels.empty() ? factor_for_confidence(head()(features), confidence)
                                      : calibrating_factor({head().weight.rows, scores}, labels);
  for (LinearHead& each : heads) each.scale(factor);
  this->confidence = mean_confidence(head()(features));
}

Fit::Fit(const NamedArrays& arrays)
    : outcomes{arrays.at("outcomes").values<int32_t>()}, confidence(arrays.at("confidence").values<double>()[0]) {
  for (int i = 0; arrays.contains(fmt::format("weight.{}", i)); ++i) {
    const Array& weight = arrays.at(fmt::format("weight.{}", i));
    heads.push_back(
        {{weight.shape.at(1), weight.values<float>()}, arrays.at(fmt::format("bias.{}", i)).values<float>()});
  }
}

NamedArrays Fit::arrays() const {
  NamedArrays result{{"outcomes", outcomes.array()}, {"confidence", Array::of({}, std::vector{confidence})}};
  for (size_t i = 0; i < heads.size(); ++i) {
    result[fmt::format("weight.{}", i)] = heads[i].weight.array();
    result[fmt::format("bias.{}", i)] = Array::of({heads[i].weight.rows}, heads[i].bias);
  }
  return result;
}

}  // namespace tacit
