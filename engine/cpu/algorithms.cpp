#include "engine/cpu/algorithms.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/cpu/onednn.h"
#include "kernels/cpu/multiplier.h"

namespace tacit::cpu {
namespace {

// Winograd loses where its tiles are mostly padding, or too few to repay transforming the weights.
bool tiles_pay(const op::Window& w) {
  const int64_t tiles = ceil_div(w.out_height, 4) * ceil_div(w.out_width, 4);
  return w.out_height * w.out_width >= 6 * tiles && w.batch * tiles >= 32;
}

// oneDNN generates code for each shape, which wins where the sums are so short that our bookkeeping shows.
bool onednn_wins(const ConvPass& pass) {
  const auto [w, filters, dtype] = shape_of(pass);
  if (std::holds_alternative<op::ConvDataGrad>(pass)) return w.stride > 1 && w.channels <= (w.size == 1 ? 32 : 16);
  const bool stem = w.channels % 16 != 0;
  if (std::holds_alternative<op::ConvWeightGrad>(pass)) return stem && filters <= 32;
  return stem && (w.size <= 3 || dtype == DType::f32);
}

// Packing the input is what lets the CPU multiply in fixed point, or with its adders.
bool packing_pays(const ConvPass& pass) {
  const auto [w, filters, dtype] = shape_of(pass);
  if (dtype == DType::bf16) return !has_bf16_products() && !(onednn_wins(pass) && w.size == 3 && filters <= 32);
  if (!fast_multiplier_pays()) return false;
  if (std::holds_alternative<op::ConvWeightGrad>(pass)) return filters >= 64 && w.size * w.size * w.channels >= 64;
  const int64_t made = std::holds_alternative<op::Conv>(pass) ? filters : w.channels;
  return std::min(w.channels, filters) >= 64 && made >= (w.size == 1 ? 128 : 256);
}

// oneDNN 2.6 writes past the end of its scratch here.
bool onednn_overruns(const ConvPass& pass) {
  const op::Window w = shape_of(pass).window;
  return std::holds_alternative<op::ConvWeightGrad>(pass) && w.size == 1 && w.stride > 1 && w.channels % 16 != 0;
}

}  // namespace

std::vector<std::string_view> algorithms_for(const ConvPass& pass) {
  std::vector<std::string_view> tiled, ranked;
  if (IntegerWinograd::accepts(pass)) tiled.push_back(integer_winograd);
  if (Winograd::accepts(pass)) tiled.push_back(winograd);
  if (Direct::accepts(pass)) ranked.push_back(direct);
  if (!onednn_overruns(pass)) ranked.insert(onednn_wins(pass) ? ranked.begin() : ranked.end(), onednn);
  ranked.insert(packing_pays(pass) ? ranked.begin() : ranked.end(), packed);

  const ConvShape shape = shape_of(pass);
  ranked.insert(tiles_pay(shape.window) ? ranked.begin() : ranked.end(), tiled.begin(), tiled.end());
  // Our kernels do not use matrix units, which multiply bf16 many times faster.
  if (shape.dtype == DType::bf16 && OneDnn::has_amx()) {
    std::ranges::stable_partition(ranked, [](std::string_view name) { return name == onednn; });
  }
  return ranked;
}

std::string problem_name(const ConvPass& pass) {
  constexpr std::array passes{"forward", "data gradient", "weight gradient"};
  const auto [w, filters, dtype] = shape_of(pass);
  return fmt::format("cpu {} {} {}x{}x{}x{} to {}x{}x{}, size {} stride {} pad {}", passes[pass.index()],
                     name_of(dtype), w.batch, w.height, w.width, w.channels, w.out_height, w.out_width, filters, w.size,
                     w.stride, w.pad);
}

}  // namespace tacit::cpu
