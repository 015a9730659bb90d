// Errors and hangs across ranks.
#include <future>
#include <thread>

#include "dist/together.h"
#include "dist/watchdog.h"
#include "tests/support/catch.h"
#include "tests/support/thread_ranks.h"

namespace tacit {
namespace {

TEST_CASE("running out of memory on one rank is that kind of error on all") {
  std::atomic<int> caught = 0;
  testing::run_ranks(2, [&](Communicator& world) {
    try {
      together(world, [&] {
        if (world.ranks().rank == 1) throw OutOfMemory("no room");
      });
    } catch (const OutOfMemory&) {
      ++caught;
    }
  });
  CHECK(caught == 2);
}

TEST_CASE("the watchdog waits for long work, and names the live rank that holds up a step") {
  const int stuck = GENERATE(0, 2);
  std::promise<std::string> alarm;
  const std::shared_future<std::string> reason = alarm.get_future();
  testing::run_ranks(3, [&](Communicator& ranks) {
    Watchdog world(ranks, 1, [&](const std::string& text) {
      if (!text.empty()) alarm.set_value(text);
    });
    if (world.ranks().rank == 1) std::this_thread::sleep_for(std::chrono::seconds(2));
    barrier(world);
    world.set_step(6);
    world.expect_progress(true);
    if (world.ranks().rank == stuck) reason.wait_for(std::chrono::seconds(60));
    barrier(world);
  });
  REQUIRE(reason.wait_for(std::chrono::seconds(0)) == std::future_status::ready);
  CHECK_THAT(reason.get(), ContainsSubstring("rank " + std::to_string(stuck) + " has been stuck for 1 s"));
  CHECK_THAT(reason.get(), ContainsSubstring("at step 7"));
}

}  // namespace
}  // namespace tacit
