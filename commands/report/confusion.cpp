#include "commands/report/confusion.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "commands/report/html.h"

namespace tacit {
namespace {

constexpr size_t most_bars = 60, most_in_a_matrix = 20, most_mistakes = 12;

using html::clipped;

double share_of(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

}  // namespace

Confusion::Confusion(const Seen& seen, std::vector<std::string> classes)
    : accuracy_(accuracy_of(seen.predictions, classes, *seen.images)),
      names_(std::move(classes)),
      taught_(static_cast<int>(names_.size())) {
  std::map<std::string, int> number_of;
  for (int c = 0; c < taught_; ++c) number_of[names_[c]] = c;
  for (const Accuracy::Count& count : accuracy_.by_class) {
    if (number_of.try_emplace(count.name, static_cast<int>(names_.size())).second) names_.push_back(count.name);
  }
  counts_.resize(names_.size());
  sizes_.resize(names_.size());
  for (const Prediction& prediction : seen.predictions) {
    const int label = seen.images->label(prediction.index);
    if (label < 0) continue;
    const int truth = number_of.at(seen.images->classes()[label]);
    ++counts_[truth][prediction.classes[0]];
    ++sizes_[truth];
  }
  for (int truth = 0; truth < std::ssize(counts_); ++truth) {
    for (const auto& [guess, images] : counts_[truth]) {
      if (guess != truth && guess >= 0) mistakes_.push_back({truth, guess, images});
    }
  }
  std::ranges::stable_sort(mistakes_, std::greater(), &Mistake::images);
}

std::string Confusion::by_class(const std::string& images, const std::string& standing) const {
  const std::set<std::string> untaught(names_.begin() + taught_, names_.end());
  std::vector<Accuracy::Count> counts = accuracy_.by_class;
  std::erase_if(counts, [&](const Accuracy::Count& count) { return untaught.contains(count.name); });
  // Of equal shares, that of more images is the surer.
  std::ranges::stable_sort(counts, {}, [](const auto& count) { return std::pair(count.top1(), -count.images); });

  std::string lead = fmt::format("The run is right on {:.1f}% of {}. {} ", accuracy_.all.top1(), images, standing);
  lead += counts.size() <= most_bars
              ? "The worst class comes first."
              : fmt::format("The bars are the worst {} of {} classes. The median class has {:.0f}%.", most_bars,
                            html::grouped(std::ssize(counts)), counts[counts.size() / 2].top1());
  std::string notes;
  if (!untaught.empty()) {
    const int64_t strangers = std::reduce(sizes_.begin() + taught_, sizes_.end());
    notes += html::footnote(fmt::format("Counted as wrong: {} of {} that the run was not taught, such as \"{}\".",
                                        html::counted(strangers, "image"),
                                        html::counted(std::ssize(untaught), "class", "classes"), names_[taught_]));
  }
  if (const int64_t absent = taught_ - std::ssize(counts); absent > 0) {
    notes += html::footnote(
        fmt::format("No image here is of {} of the run's {} classes.", html::grouped(absent), html::grouped(taught_)));
  }

  counts.resize(std::min(counts.size(), most_bars));
  std::string bars;
  for (const Accuracy::Count& count : counts) {
    bars += fmt::format("<li>{0}<i style=\"--share:{1:.0f}%\"></i><b>{1:.0f}%</b><small>{2} of {3}</small>\n",
                        clipped(count.name), count.top1(), html::grouped(count.in_top1), html::grouped(count.images));
  }
  return html::section("Accuracy by class", lead,
                       fmt::format("<div class=card><ul class=bars>{}</ul>{}</div>\n", bars, notes));
}

// All that the run was taught or, of too many, both sides of the commonest mistakes, and then any that have images.
std::vector<int> Confusion::shown_classes() const {
  std::set<int> shown;
  for (const Mistake& mistake : mistakes_) {
    if (taught(mistake.truth) && shown.size() + 2 <= most_in_a_matrix) shown.insert({mistake.truth, mistake.guess});
  }
  for (int c = 0; c < taught_ && shown.size() < most_in_a_matrix; ++c) {
    if (sizes_[c] > 0 || std::cmp_less_equal(taught_, most_in_a_matrix)) shown.insert(c);
  }
  return {shown.begin(), shown.end()};
}

// For the images of all these true classes together. Empty if there are none.
std::string Confusion::row_of(const std::string& name, const std::vector<int>& labels,
                              const std::vector<int>& columns) const {
  std::vector<int64_t> cells(columns.size() + 1);  // The last is for any other guess.
  for (const int label : labels) {
    for (const auto& [guess, images] : counts_[label]) {
      cells[std::ranges::find(columns, guess) - columns.begin()] += images;
    }
  }
  const int64_t all = std::reduce(cells.begin(), cells.end());
  if (all == 0) return "";
  if (std::ssize(columns) == taught_) cells.pop_back();
  std::string row = "<tr><th>" + clipped(name);
  for (size_t i = 0; i < cells.size(); ++i) {
    const bool right = i < columns.size() && columns[i] == labels.front();
    // The root keeps a rare mistake visible.
    row += cells[i] == 0 ? "<td>"
                         : fmt::format("<td class={} style=\"--share:{:.0f}%\">{}", right ? "right" : "wrong",
                                       60 * std::sqrt(share_of(cells[i], all)), cells[i]);
  }
  return row + "\n";
}

std::string Confusion::mistakes_table() const {
  if (mistakes_.empty()) return "<p>No image was given a wrong class.</p>";
  std::string rows = "<tr><th>An image of<th>was taken for<th class=n>Times\n";
  for (const auto& [truth, guess, images] : std::span(mistakes_).first(std::min(mistakes_.size(), most_mistakes))) {
    rows += fmt::format("<tr><td>{}<td>{}<td class=n>{} of {}\n", html::escaped(names_[truth]),
                        html::escaped(names_[guess]), html::grouped(images), html::grouped(sizes_[truth]));
  }
  return fmt::format("<table class=mistakes>{}</table>", rows);
}

std::string Confusion::matrix() const {
  const std::vector<int> shown = shown_classes();
  const bool whole = std::ssize(shown) == taught_;
  std::string rows = "<tr><th>";
  for (const int guess : shown) rows += "<th>" + clipped(names_[guess]);
  rows += whole ? "\n" : "<th><span class=name>any other</span>\n";
  for (const int truth : shown) rows += row_of(names_[truth], {truth}, shown);
  std::vector<int> untaught(names_.size() - taught_);
  std::iota(untaught.begin(), untaught.end(), taught_);
  rows += row_of("(not taught)", untaught, shown);

  std::string lead = "The same images, with a row for each true class and a column for each predicted one. ";
  if (!whole) {
    lead += fmt::format("It shows {} of the {} classes, chosen by the commonest mistakes. ", shown.size(),
                        html::grouped(taught_));
  }
  return html::section("Confusion matrix", lead + "The list has the commonest mistakes.",
                       fmt::format("<div class=confusion><div class=\"card wide\"><table class=matrix>{}</table></div>"
                                   "<div class=card>{}</div></div>\n",
                                   rows, mistakes_table()));
}

}  // namespace tacit
