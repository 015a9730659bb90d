#include "api/access.h"
#include "dist/world.h"

namespace tacit::v2 {

std::string version() { return TACIT_VERSION; }

World::World() : impl_(std::make_shared<Impl>(Impl{std::make_unique<SingleProcess>()})) {}

World World::launched() {
  World world;
  world.impl_->communicator = join_world();
  return world;
}

World World::of(int communicator) {
  World world;
  world.impl_->communicator = borrow_world(communicator);
  return world;
}

int World::rank() const { return Access::communicator(*this).ranks().rank; }
int World::size() const { return Access::communicator(*this).ranks().count; }

Communicator& Access::communicator(const World& world) {
  if (!world.impl_) throw std::invalid_argument("world has been moved from.");
  return *world.impl_->communicator;
}

}  // namespace tacit::v2
