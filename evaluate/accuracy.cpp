#include "evaluate/accuracy.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "dist/together.h"

namespace tacit {
namespace {

double percent(int64_t part, int64_t whole) {
  return 100 * static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

}  // namespace

Prediction likeliest(int64_t index, std::span<const double> chances) {
  std::vector<int> order;
  for (int c = 0; c < std::ssize(chances); ++c) {
    if (chances[c] >= 0) order.push_back(c);
  }
  Prediction prediction{.index = index, .classes = {-1, -1, -1, -1, -1}, .chances = {}};
  const int64_t places = std::min(std::ssize(order), std::ssize(prediction.classes));
  std::ranges::partial_sort(order, order.begin() + places,
                            [&](int a, int b) { return chances[a] != chances[b] ? chances[a] > chances[b] : a < b; });
  for (int64_t place = 0; place < places; ++place) {
    prediction.classes[place] = order[place];
    prediction.chances[place] = static_cast<float>(chances[order[place]]);
  }
  return prediction;
}

std::vector<double> chances_by_logits(std::span<const float> logits) {
  // A class that is far behind keeps a trace of a chance, and so its place in the order.
  constexpr double far_behind = 600;
  const double peak = std::ranges::max(logits);
  std::vector<double> chances;
  chances.reserve(logits.size());
  double total = 0;
  for (const float logit : logits) {
    const double gap = peak - logit;
    total += chances.emplace_back(gap <= far_behind ? std::exp(-gap) : std::exp(-far_behind) / gap);
  }
  for (double& chance : chances) chance /= total;
  return chances;
}

Prediction likeliest_by_logits(int64_t index, std::span<const float> logits) {
  return likeliest(index, chances_by_logits(logits));
}

std::vector<Prediction> gather_predictions(Communicator& world, const std::vector<Prediction>& mine) {
  std::vector<Prediction> all = gather(world, mine);
  std::ranges::sort(all, {}, &Prediction::index);
  return all;
}

double Accuracy::Count::top1() const { return percent(in_top1, images); }

double Accuracy::Count::top5() const { return percent(in_top5, images); }

Scores Accuracy::scores(const std::string& prefix) const {
  NamedValues parts;
  for (const Count& count : by_class) parts.emplace_back(count.name, count.top1());
  return {{prefix + "top1", all.top1(), parts}, {prefix + "top5", all.top5()}};
}

bool has_labels(const DatasetPtr& data) {
  for (int64_t i = 0; data && i < data->size(); ++i) {
    if (data->label(i) >= 0) return true;
  }
  return false;
}

DatasetPtr labelled_sample(const DatasetPtr& data, int64_t most) {
  std::vector<int64_t> labelled, sample;
  for (int64_t i = 0; i < data->size(); ++i) {
    if (data->label(i) >= 0) labelled.push_back(i);
  }
  const int64_t count = std::min(most, std::ssize(labelled));
  if (count == data->size()) return data;
  sample.reserve(count);
  for (int64_t i = 0; i < count; ++i) sample.push_back(labelled[i * std::ssize(labelled) / count]);
  return subset(data, std::move(sample));
}

Accuracy accuracy_of(const std::vector<Prediction>& predictions, const std::vector<std::string>& classes,
                     const Dataset& truth) {
  std::map<std::string_view, int> number_of;
  for (int c = 0; c < std::ssize(classes); ++c) number_of[classes[c]] = c;

  Accuracy accuracy;
  for (const std::string& name : truth.classes()) accuracy.by_class.push_back({name});
  for (const Prediction& prediction : predictions) {
    const int label = truth.label(prediction.index);
    if (label < 0) continue;
    const auto known = number_of.find(truth.classes()[label]);
    for (Accuracy::Count* count : {&accuracy.all, &accuracy.by_class[label]}) {
      ++count->images;
      if (known == number_of.end()) continue;
      count->in_top1 += prediction.classes[0] == known->second ? 1 : 0;
      count->in_top5 += std::ranges::count(prediction.classes, known->second);
    }
  }
  std::erase_if(accuracy.by_class, [](const Accuracy::Count& count) { return count.images == 0; });
  return accuracy;
}

}  // namespace tacit
