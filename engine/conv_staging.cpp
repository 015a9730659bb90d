#include "engine/conv_staging.h"

namespace tacit {
namespace {

constexpr int64_t channel_pack = 8;

bool is_evenly_padded(const op::Window& v) {
  const auto fits = [&](int64_t in, int64_t out) {
    return in + 2 * v.pad >= v.size && (in + 2 * v.pad - v.size) / v.stride + 1 == out;
  };
  return fits(v.height, v.out_height) && fits(v.width, v.out_width);
}

}  // namespace

ConvRoles roles_of(const Op& any) {
  if (const auto* op = std::get_if<op::Conv>(&any)) {
    return {Pass::forward, op->window, op->filters, {op->x, op->w, op->y}, 2};
  }
  if (const auto* op = std::get_if<op::ConvDataGrad>(&any)) {
    return {Pass::data_gradient, op->window, op->filters, {op->dx, op->w, op->dy}, 0};
  }
  const auto& op = std::get<op::ConvWeightGrad>(any);
  return {Pass::weight_gradient, op.window, op.filters, {op.x, op.dw, op.dy}, 1};
}

ConvStaging::ConvStaging(const Op& op)
    : roles(roles_of(op)),
      dtype(roles.tensors[2].dtype),
      window(roles.window),
      filters(round_up(roles.filters, channel_pack)) {
  const op::Window& v = roles.window;
  const bool folds_blocks = v.size == v.stride || (v.channels < channel_pack && v.size > v.stride);
  const int64_t block = folds_blocks ? v.stride : 1;
  if (block > 1 || v.channels % channel_pack != 0 || !is_evenly_padded(v)) {
    window.channels = round_up(block * block * v.channels, channel_pack);
    window.size = ceil_div(v.size, block);
    window.stride = v.stride / block;
    window.pad = 0;
    window.height = (v.out_height - 1) * window.stride + window.size;
    window.width = (v.out_width - 1) * window.stride + window.size;
  }
  folds = {Fold{.plain = {v.batch, v.height, v.width, v.channels},
                .folded = {v.batch, window.height, window.width, window.channels},
                .block = block,
                .pad = v.pad - window.pad},
           Fold{.plain = {roles.filters, v.size, v.size, v.channels},
                .folded = {filters, window.size, window.size, window.channels},
                .block = block},
           Fold{.plain = {v.batch, v.out_height, v.out_width, roles.filters},
                .folded = {v.batch, v.out_height, v.out_width, filters}}};
}

}  // namespace tacit
