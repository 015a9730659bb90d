#include "commands/report/gallery.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "commands/report/html.h"
#include "data/permutation.h"
#include "data/view_maker.h"

namespace tacit {
namespace {

constexpr int thumbnail_side = 112, most_view_side = 224;
constexpr size_t images_in_a_row = 8;  // The style sheet has as many columns,
constexpr size_t colours = 12;         // and colours.

int longer_side(ImageSize size) { return std::max(size.height, size.width); }

ViewRecipe thumbnail_for(const Dataset& images) {
  const int side = std::clamp(longer_side(images.typical_size()), 16, thumbnail_side);
  return {{side, side}, CenterCrop{}};
}

std::string figure(const std::string& image, const std::string& caption, const std::string& second_line = "") {
  return fmt::format("<figure>{}<figcaption>{}<br>{}</figcaption></figure>", image, html::escaped(caption),
                     html::escaped(second_line));
}

}  // namespace

Gallery::Gallery(const Session& session, DatasetPtr images, Features features)
    : images_(std::move(images)), thumbnail_(thumbnail_for(*images_)), indices_(features.indices) {
  std::iota(features.indices.begin(), features.indices.end(), 0);
  const int64_t kept = tsne_neighbours(features.rows());
  neighbours_ = nearest_neighbours(session, features, features, kept + 1);
  for (int64_t point = 0; point < features.rows(); ++point) {
    std::erase_if(neighbours_[point], [&](const Neighbour& other) { return other.index == point; });
    if (std::ssize(neighbours_[point]) > kept) neighbours_[point].pop_back();  // Its copies crowded it out.
  }
  places_ = tsne(neighbours_);
}

std::string Gallery::class_of(int64_t point) const { return label(point) < 0 ? "" : images_->classes()[label(point)]; }

std::string Gallery::tooltip(int64_t point) const {
  const std::string name = images_->name(indices_[point]);
  return html::escaped(label(point) < 0 ? name : fmt::format("{} ({})", name, class_of(point)));
}

std::string Gallery::image(int64_t point, const ViewRecipe& view, int draw, const std::string& style) const {
  std::vector<uint8_t> rgb(view.size.rgb_bytes());
  ViewMaker maker(*images_, {&view, 1}, nullptr);
  maker.draw(indices_[point], Random(0, "report view", draw, point));
  maker.render(0, rgb.data());
  return fmt::format(R"(<img alt="" title="{}"{} src="{}">)", tooltip(point),
                     style.empty() ? "" : fmt::format(R"( style="{}")", style),
                     html::data_url({rgb.data(), view.size}));
}

// From different classes, as far as there are any.
std::vector<int64_t> Gallery::examples(size_t count) const {
  const Permutation order(std::ssize(indices_), Random(0, "report examples"));
  std::vector<int64_t> firsts, others;
  std::set<int> seen;
  for (int64_t i = 0; i < std::ssize(indices_); ++i) {
    (seen.insert(label(order[i])).second ? firsts : others).push_back(order[i]);
  }
  firsts.insert(firsts.end(), others.begin(), others.end());
  firsts.resize(std::min(count, firsts.size()));
  return firsts;
}

std::string Gallery::dots() const {
  std::map<int, int> counts;
  for (int64_t point = 0; point < std::ssize(places_); ++point) ++counts[label(point)];
  std::vector<int> coloured;  // The largest classes.
  for (const auto& entry : counts) {
    if (entry.first >= 0) coloured.push_back(entry.first);
  }
  std::ranges::stable_sort(coloured, std::greater(), [&](int label) { return counts[label]; });
  coloured.resize(std::min(coloured.size(), colours));
  std::ranges::sort(coloured);

  std::string svg, legend;
  for (int64_t point = 0; point < std::ssize(places_); ++point) {
    const auto colour = std::ranges::find(coloured, label(point));
    svg += fmt::format(R"(<circle class="c{}" cx="{:.0f}" cy="{:.0f}" r="{}"><title>{}</title></circle>)",
                       colour != coloured.end() || coloured.empty() ? std::to_string(colour - coloured.begin()) : "x",
                       20 + 960 * places_[point][0], 20 + 960 * places_[point][1], places_.size() > 200 ? 7 : 12,
                       tooltip(point));
  }
  for (size_t i = 0; i < coloured.size(); ++i) {
    legend += fmt::format("<li><i class=c{}></i><span>{}</span>", i, html::escaped(images_->classes()[coloured[i]]));
  }
  if (!coloured.empty() && coloured.size() < counts.size()) legend += "<li><i class=cx></i><span>others</span>";
  return fmt::format(
      "<div class=card><svg class=dots viewBox=\"0 0 1000 1000\" role=img aria-label=\"map\">{}</svg>"
      "<ul class=legend>{}</ul></div>\n",
      svg, legend);
}

// Each cell of a grid shows the point nearest to its centre.
std::string Gallery::mosaic() const {
  const int side = std::clamp(static_cast<int>(1.6 * std::sqrt(places_.size())), 4, 16);
  std::map<std::pair<int, int>, std::pair<float, int64_t>> cells;  // Row and column -> distance and point.
  for (int64_t point = 0; point < std::ssize(places_); ++point) {
    const float x = places_[point][0] * static_cast<float>(side), y = places_[point][1] * static_cast<float>(side);
    const int column = std::min(static_cast<int>(x), side - 1), row = std::min(static_cast<int>(y), side - 1);
    const std::pair offer{std::hypot(x - static_cast<float>(column) - 0.5F, y - static_cast<float>(row) - 0.5F), point};
    auto& best = cells.try_emplace({row, column}, offer).first->second;
    best = std::min(best, offer);
  }
  std::string images;
  for (const auto& [cell, best] : cells) {
    images += image(best.second, thumbnail_, 0, fmt::format("grid-area:{}/{}", cell.first + 1, cell.second + 1));
  }
  return fmt::format("<div class=card><div class=mosaic style=\"--side:{}\">{}</div></div>\n", side, images);
}

std::string Gallery::map() const {
  return html::section("Map of the features",
                       fmt::format("t-SNE of {} images: those that the network finds alike lie together. The gaps "
                                   "between clusters mean little. Point at a dot or an image for its file.",
                                   html::grouped(std::ssize(places_))),
                       fmt::format("<div class=halves>{}{}</div>", dots(), mosaic()));
}

std::string Gallery::neighbours() const {
  std::string rows;
  for (const int64_t point : examples(10)) {
    rows += "<div class=row>" + figure(image(point, thumbnail_), "image", class_of(point));
    for (size_t i = 0; i < std::min(neighbours_[point].size(), images_in_a_row - 1); ++i) {
      const auto [similarity, other] = neighbours_[point][i];
      rows += figure(image(other, thumbnail_), fmt::format("{:.2f}", similarity), class_of(other));
    }
    rows += "</div>\n";
  }
  return html::section(
      "Nearest neighbours",
      "Each row is an image, and then the most similar in the same sample, with their cosines and any classes.",
      fmt::format("<div class=\"card halves\">{}</div>", rows));
}

std::string Gallery::views(const std::vector<ViewRecipe>& recipes) const {
  int largest = 1;
  for (const ViewRecipe& recipe : recipes) largest = std::max(largest, longer_side(recipe.size));
  const int reduction = static_cast<int>(ceil_div(largest, most_view_side));
  std::string rows;
  for (const int64_t point : examples(6)) {
    rows += "<div class=row>" + figure(image(point, thumbnail_), "image");
    for (size_t i = 0; i + 1 < images_in_a_row; ++i) {
      ViewRecipe view = recipes[i % recipes.size()];
      const std::string size = fmt::format("{}×{}", view.size.height, view.size.width);
      const std::string style = fmt::format("scale:{:.2f}", static_cast<double>(longer_side(view.size)) / largest);
      view.size = view.size.reduced(reduction);
      rows += figure(image(point, view, static_cast<int>(i), style), size);
    }
    rows += "</div>\n";
  }
  return html::section("Augmented views",
                       "Each row is an image, and then views like those of training. The network learns to ignore "
                       "whatever differs between them.",
                       fmt::format("<div class=\"card halves\">{}</div>", rows));
}

}  // namespace tacit
