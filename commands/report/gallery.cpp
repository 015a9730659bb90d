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
#include "evaluate/neighbour_graph.h"

namespace tacit {
namespace {

constexpr int thumbnail_side = 112, most_view_side = 224;
constexpr size_t images_in_a_row = 8;  // The style sheet has as many columns,
constexpr size_t colours = 12;         // and colours.
constexpr size_t most_uncertain = 24;

int longer_side(ImageSize size) { return std::max(size.height, size.width); }

ViewRecipe thumbnail_for(const Dataset& images, const PixelFormat& pixels) {
  const int side = std::clamp(longer_side(images.typical_size()), 16, thumbnail_side);
  return in_format({{side, side}, CenterCrop{}}, pixels);
}

std::string figure(const std::string& image, const std::string& caption, const std::string& second_line = "") {
  return fmt::format("<figure>{}<figcaption>{}<br>{}</figcaption></figure>", image, html::escaped(caption),
                     html::escaped(second_line));
}

// `title` and `style` are markup.
std::string picture(const Dataset& images, int64_t index, const ViewRecipe& view, const Random& random,
                    const std::string& title, const std::string& style = "") {
  return fmt::format(R"(<img alt="" title="{}"{} src="{}">)", title,
                     style.empty() ? "" : fmt::format(R"( style="{}")", style),
                     html::data_url(images, index, view, random));
}

}  // namespace

Gallery::Gallery(const Session& session, const Seen& seen, std::vector<std::string> classes, const PixelFormat& pixels)
    : images_(seen.images), thumbnail_(thumbnail_for(*images_, pixels)), classes_(std::move(classes)) {
  Features features = seen.features.at(draw_indices(seen.features.rows(), most_on_a_map, Random(0, "report map")));
  indices_ = features.number_rows();
  if (seen.predictions.empty()) {
    classes_ = images_->classes();
  } else {
    std::vector<int> guess_of(images_->size(), -1);
    for (const Prediction& prediction : seen.predictions) guess_of[prediction.index] = prediction.classes[0];
    for (const int64_t index : indices_) guesses_.push_back(guess_of[index]);
  }

  neighbours_ = exact_neighbours(session, features, tsne_neighbours(features.rows()));
  places_ = tsne(neighbours_);
}

std::string Gallery::class_of(int64_t point) const { return label(point) < 0 ? "" : images_->classes()[label(point)]; }

std::string Gallery::tooltip(int64_t point) const {
  std::string text = images_->name(indices_[point]);
  if (label(point) >= 0) text += fmt::format(" ({})", class_of(point));
  if (!guesses_.empty() && guesses_[point] >= 0) text += fmt::format(", predicted: {}", classes_[guesses_[point]]);
  return html::escaped(text);
}

std::string Gallery::image(int64_t point, const ViewRecipe& view, int draw, const std::string& style) const {
  return picture(*images_, indices_[point], view, Random(0, "report view", draw, point), tooltip(point), style);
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
  for (int64_t point = 0; point < std::ssize(places_); ++point) ++counts[colour_class(point)];
  std::vector<int> coloured;  // The largest classes.
  for (const auto& entry : counts) {
    if (entry.first >= 0) coloured.push_back(entry.first);
  }
  std::ranges::stable_sort(coloured, std::greater(), [&](int label) { return counts[label]; });
  coloured.resize(std::min(coloured.size(), colours));
  std::ranges::sort(coloured);

  std::string svg, legend;
  for (int64_t point = 0; point < std::ssize(places_); ++point) {
    const int of = colour_class(point);
    const auto colour = std::ranges::find(coloured, of);
    std::string paint = fmt::format(R"(class="c{}")", colour - coloured.begin());
    if (colour == coloured.end() && !coloured.empty()) {
      // Steps of the golden angle keep the hues of the smaller classes apart.
      paint = of < 0 ? R"(class="cx")" : fmt::format(R"(class="ch" style="--hue:{:.0f}")", std::fmod(137.5 * of, 360));
    }
    svg += fmt::format(R"(<circle {} cx="{:.0f}" cy="{:.0f}" r="{}"><title>{}</title></circle>)", paint,
                       20 + 960 * places_[point][0], 20 + 960 * places_[point][1], places_.size() > 200 ? 7 : 12,
                       tooltip(point));
  }
  for (size_t i = 0; i < coloured.size(); ++i) {
    legend += fmt::format("<li><i class=c{}></i><span>{}</span>", i, html::escaped(classes_[coloured[i]]));
  }
  if (const int64_t smaller = std::ssize(counts) - std::ssize(coloured) - (counts.contains(-1) ? 1 : 0); smaller > 0) {
    legend += fmt::format("<li><i class=ch></i><span>{} more, in pale colours</span>", html::grouped(smaller));
  }
  if (!coloured.empty() && counts.contains(-1)) legend += "<li><i class=cx></i><span>no class</span>";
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
                                   "between clusters mean little. {}Point at a dot or an image for its file.",
                                   html::grouped(std::ssize(places_)),
                                   guesses_.empty() ? "" : "The colours are the predicted classes. "),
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

std::string common_start(const Seen& seen, std::string_view separators) {
  if (seen.predictions.empty()) return "";
  std::string common = seen.images->name(seen.predictions.front().index);
  for (const Prediction& prediction : seen.predictions) {
    const std::string name = seen.images->name(prediction.index);
    common.erase(std::ranges::mismatch(common, name).in1, common.end());
  }
  return common.substr(0, common.find_last_of(separators) + 1);
}

std::string least_certain(const Seen& seen, const std::vector<std::string>& classes, const PixelFormat& pixels,
                          const std::string& advice) {
  const Dataset& images = *seen.images;
  std::vector<Prediction> doubts = seen.predictions;
  std::erase_if(doubts, [](const Prediction& prediction) { return prediction.classes[0] < 0; });
  if (doubts.empty()) return "";
  const int64_t candidates = std::ssize(doubts);
  std::ranges::stable_sort(doubts, {}, [](const Prediction& prediction) { return prediction.chances[0]; });
  doubts.resize(std::min(doubts.size(), most_uncertain));

  const std::string folder = common_start(seen, "/");
  const ViewRecipe thumbnail = thumbnail_for(images, pixels);
  std::string figures;
  for (const Prediction& doubt : doubts) {
    const std::string name = images.name(doubt.index);
    std::string caption;
    for (int place = 0; place < 2 && doubt.classes[place] >= 0; ++place) {
      caption += fmt::format("<div>{}<b>{:.0f}%</b></div>", html::clipped(classes[doubt.classes[place]]),
                             100 * doubt.chances[place]);
    }
    if (const int label = images.label(doubt.index);
        label >= 0 && std::ranges::count(classes, images.classes()[label]) > 0) {
      caption += html::clipped("labelled " + images.classes()[label]);
    }
    figures += fmt::format("<figure>{}<figcaption>{}<code>{}</code></figcaption></figure>\n",
                           picture(images, doubt.index, thumbnail, Random(0, "report view"), html::escaped(name)),
                           caption, html::escaped(name.substr(folder.size())));
  }
  return html::section(
      "Least certain images",
      fmt::format("The {} least certain of {}{}, each with its two likeliest classes. {}", doubts.size(),
                  html::counted(candidates, "image"), folder.empty() ? "" : " in " + folder, advice),
      fmt::format("<div class=\"card doubts\">{}</div>", figures));
}

}  // namespace tacit
