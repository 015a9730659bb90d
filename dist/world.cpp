#include "dist/world.h"

#include <fmt/core.h>

#include <cstdlib>

#include "engine/error.h"
#include "engine/module.h"

namespace tacit {
namespace {

void* mpi_symbol(const std::string& name) {
  return module_symbol("tacit_mpi", name, "several ranks need MPI",
                       "Install Open MPI and run tools/build again, or start tacit without mpirun.");
}

struct Launch {
  const char* variable = "";
  long ranks = 1;
};

Launch launch_in_environment() {
  // SLURM_NTASKS would also be set in a batch script that starts just one process.
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* count = std::getenv(variable)) return {variable, std::strtol(count, nullptr, 10)};
  }
  return {};
}

}  // namespace

bool launched_as_rank() { return launch_in_environment().ranks > 1; }

// Under a launcher that MPI cannot talk to, each process is a world of one, and all would do the whole work.
std::unique_ptr<Communicator> join_world() {
  const Launch launch = launch_in_environment();
  if (launch.ranks <= 1) return std::make_unique<SingleProcess>();
  std::unique_ptr<Communicator> world(reinterpret_cast<Communicator* (*)()>(mpi_symbol("tacit_join_mpi_world"))());
  if (world->ranks().count == launch.ranks) return world;
  throw InputError(
      fmt::format("the launcher started {} tasks ({}), and MPI sees {}. Start them with `srun --mpi=pmix`, or with the "
                  "mpirun of the "
                  "MPI that tacit was built with. For tasks that work apart, unset that variable.",
                  launch.ranks, launch.variable, world->ranks().count));
}

std::unique_ptr<Communicator> borrow_world(int handle) {
  const auto borrow = reinterpret_cast<Communicator* (*)(int)>(mpi_symbol("tacit_borrow_mpi_communicator"));
  return std::unique_ptr<Communicator>(borrow(handle));
}

}  // namespace tacit
