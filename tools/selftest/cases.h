// What the files of cases share. Their sizes are ragged on purpose: they straddle vector widths, warps, tiles and
// blocks.
#pragma once

#include "tools/selftest/selftest.h"

namespace tacit::selftest {

using Cases = std::vector<Case>;
using Tensors = std::vector<Tensor>;

// Names for a case's two flags.
constexpr bool mixed = true, large = true;

constexpr Draw unit_rows{.unit_rows = true};

inline bool is_large(const Shape& shape) { return element_count(shape) > 4000; }

// fp32, with its values row by row.
inline Tensor matrix(Inputs& in, int64_t rows, const std::vector<double>& values) {
  return in.given(Array::of({rows, std::ssize(values) / rows}, values), DType::f32);
}

void add_dino_cases(Cases& cases);
void add_identity_cases(Cases& cases);
void add_dense_cases(Cases& cases);
void add_neighbour_cases(Cases& cases);
void add_transformer_cases(Cases& cases);
void add_fusion_cases(Cases& cases);

}  // namespace tacit::selftest
