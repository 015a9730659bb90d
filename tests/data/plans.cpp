#include "tests/data/plans.h"

namespace tacit::test {

RenderCase::RenderCase(ImageSize view) : size(view), plans(1) {
  Random random(view.pixels(), "render case");
  const std::vector<ViewRecipe> recipes{
      moco_v2_view(view),
      {view, RandomCrop{0.05}, 0.5, {Grey{0.2}, ColorJitter{1, 0.8, 0.8, 0.8, 0.5}, Blur{0.7, 1, 2}}},
      {view, CenterCrop{0.875}},
      {view, WholeImage{2}, 0.5},
      {view, CenterCrop{0.875}, 0.5, {}, ResizeFilter::bicubic},
      {view, WholeImage{2}, 0.5, {}, ResizeFilter::bicubic},
      {view, CenterCrop{0.9, true, true}, 0.5, {}, ResizeFilter::bilinear},
      {view, RandomCrop{1}, 0.5}};
  for (const ImageSize source : {ImageSize{1, 1}, {5, 3}, view, {9 * view.height + 1, 7 * view.width}, {61, 47}}) {
    const auto offset = std::ssize(pixels);
    for (int64_t i = 0; i < source.rgb_bytes(); ++i) {
      pixels.push_back(static_cast<uint8_t>(i % 3 * 50 + i / 3 % source.width * 5 + random.below(100)));
    }
    for (const ViewRecipe& recipe : recipes) {
      auto [box, plan, gains] = draw_view(recipe, source, 1, random);
      plan.row_bytes = 3 * source.width;
      plan.offset = offset + int64_t{box.top} * plan.row_bytes + 3 * box.left;
      plans.push_back(plan);
    }
  }
  // One level's rounding can move a solarised or equalised value far, so these views copy their pixels exactly.
  for (const auto& [solarized_levels, equalized] : {std::pair(100, 0), {0, 1}, {171, 1}}) {
    plans.insert(plans.begin(), {.row_bytes = 3 * view.width,
                                 .x = {view.width, 0, static_cast<float>(view.width)},
                                 .y = {view.height, 0, static_cast<float>(view.height)},
                                 .solarized_levels = solarized_levels,
                                 .equalized = equalized});
  }
  ViewPlan& last = plans.emplace_back(plans.back());
  last.offset = std::ssize(pixels) - 61 * last.row_bytes;
  last.x = {47, 0, 47};
  last.y = {61, 0, 61};
  pixels.shrink_to_fit();
}

op::RenderViews RenderCase::op(std::vector<uint8_t>& views) {
  views = std::vector<uint8_t>(plans.size() * size.rgb_bytes(), 0xa5);
  return {
      std::ssize(plans),          size.height, size.width, {{pixels.data(), DType::u8}}, {{plans.data(), DType::u8}},
      {{views.data(), DType::u8}}};
}

Difference difference(std::span<const uint8_t> a, std::span<const uint8_t> b) {
  if (a.size() != b.size()) return {255, 1};
  Difference result;
  for (size_t i = 0; i < a.size(); ++i) {
    result.largest = std::max(result.largest, std::abs(a[i] - b[i]));
    if (a[i] != b[i]) result.share += 1.0 / static_cast<double>(a.size());
  }
  return result;
}

}  // namespace tacit::test
