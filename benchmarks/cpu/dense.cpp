// The ops of dense correspondence.
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"

namespace tacit::cpu_benchmark {

// The last level of a U-Net on 8 images of 384 by 256 pixels, and the losses on its features.
void add_dense_ops() {
  constexpr int64_t batch = 8, height = 384, width = 256, pixels = batch * height * width, channels = 16;
  constexpr int64_t count = pixels * channels, centres = op::GeodesicTerms::centres, points = 4096;
  const auto add_op = [&](const std::string& name, const MakeOp& make) { add_stream("dense/" + name, make); };
  constexpr op::Upsampling half{batch, height / 2, width / 2, 2 * channels, channels};
  for (const DType type : activation_types) {
    add_op(fmt::format("upsample_concat/{}", name_of(type)), [=](Bench& b) {
      return op::UpsampleConcat{half, b.operand(type, count / 2), b.operand(type, count),
                                b.operand<Out>(type, 3 * count)};
    });
    add_op(fmt::format("upsample_concat_grad/{}", name_of(type)), [=](Bench& b) {
      return op::UpsampleConcatGrad{half, b.operand(type, 3 * count), b.operand<Out>(type, count / 2),
                                    b.operand<Out>(type, count)};
    });
  }

  constexpr op::Lookup lookup{batch, height, width, channels, points};
  const auto places = [](Bench& b) { return b.operand(f32, 2 * batch * points, 0, width); };
  add_op("bilinear", [=](Bench& b) {
    return op::Bilinear{lookup, b.table<In>(pixels, channels, 4 * batch * points), places(b),
                        b.operand<Out>(f32, batch * points * channels)};
  });
  add_op("bilinear_grad", [=](Bench& b) {
    return op::BilinearGrad{lookup, b.operand(f32, batch * points * channels), places(b), b.operand<Out>(f32, count)};
  });

  constexpr op::GeodesicTerms terms{batch, height * width, channels};
  const auto features = [](Bench& b, int64_t rows) { return b.operand(f32, rows * channels, -0.4, 0.4); };
  const auto geodesics = [](Bench& b) { return b.operand(f32, pixels * centres, 0); };
  add_op("geodesic", [=](Bench& b) {
    return op::DenseGeodesic{terms, features(b, pixels), features(b, batch * centres), geodesics(b),
                             b.operand<Out>(f32, 2 * batch)};
  });
  add_op("geodesic_grad", [=](Bench& b) {
    return op::DenseGeodesicGrad{terms,
                                 b.operand(f32, 2 * batch),
                                 features(b, pixels),
                                 features(b, batch * centres),
                                 geodesics(b),
                                 b.operand<Out>(f32, count),
                                 b.operand<Out>(f32, batch * centres * channels)};
  });
}

}  // namespace tacit::cpu_benchmark
