// The CUDA augmentation kernels in the emulator, under the sanitizers, against the CPU's.
#include "kernels/cuda/launch.h"
#include "kernels/ops/views.h"
#include "tests/data/plans.h"
#include "tests/kernels/emulator/emulator.h"
#include "tests/support/catch.h"

namespace tacit::test {

TEST_CASE("CUDA views match the CPU's in every thread order") {
  using emulator::Order;
  const auto size = GENERATE(ImageSize{1, 1}, ImageSize{3, 5}, ImageSize{32, 32}, ImageSize{37, 70}, ImageSize{33, 48});
  RenderCase render(size);
  std::vector<uint8_t> expected, first;
  const op::RenderViews on_cpu = render.op(expected);
  std::vector<std::byte> cpu_scratch(cpu::scratch_bytes(on_cpu));
  cpu::run(on_cpu, cpu_scratch.data());

  for (const Order order : {Order::forward, Order::reverse, Order::shuffled}) {
    CAPTURE(size.height, size.width, order);
    emulator::settings().order = order;
    std::vector<uint8_t> views;
    const op::RenderViews op = render.op(views);
    std::vector<uint8_t> scratch(cuda::scratch_bytes(op, {}), 0xff);
    cuda::run(op, {.scratch = scratch.data()});
    if (first.empty()) first = views;
    CHECK(difference(views, first).largest == 0);

    CHECK(difference(views, expected).share < 0.002);
    for (size_t row = 0; row < render.plans.size(); ++row) {
      CAPTURE(row);
      const auto of_row = [&](auto& all) { return std::span(all).subspan(row * size.rgb_bytes(), size.rgb_bytes()); };
      const bool only_resized = render.plans[row].color_steps == 0 && render.plans[row].blur_sigma == 0;
      CHECK(difference(of_row(views), of_row(expected)).largest <= (only_resized ? 0 : 1));
    }
  }
}

}  // namespace tacit::test
