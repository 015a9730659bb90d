#include "commands/report/pictures.h"

#include <fmt/core.h>

#include "commands/report/html.h"
#include "data/view_maker.h"

namespace tacit {

std::string Pictures::image(int64_t index) const try {
  constexpr int64_t most_side = 160;
  const auto [height, width] = ImageReader().open(*images_, index);
  const int64_t longer = std::max(height, width);
  const auto fitted = [&](int side) {
    return static_cast<int>(std::max<int64_t>(side * std::min(longer, most_side) / longer, 8));
  };
  const ViewRecipe view = in_format({{fitted(height), fitted(width)}, WholeImage{}}, pixels_);
  return fmt::format(R"(<img alt="" src="{}">)", html::data_url(*images_, index, view, Random(0, "picture")));
} catch (const BadImage&) {
  return "<div class=unseen>no picture</div>";
}

std::string Pictures::figure(int64_t index, const std::string& headline, const std::string& detail,
                             std::string_view tone) const {
  const std::string path = images_->name(index);
  return fmt::format(
      R"(<figure class="{}" title="{}">{}<figcaption><b>{}</b><span>{}</span><code>{}</code></figcaption></figure>)"
      "\n",
      tone, html::escaped(path), image(index), html::escaped(headline), html::escaped(detail), html::escaped(path));
}

std::string shelf(std::string_view figures) { return fmt::format("<div class=shelf>\n{}</div>\n", figures); }

}  // namespace tacit
