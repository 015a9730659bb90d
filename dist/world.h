#pragma once

#include <memory>

#include "engine/communicator.h"

namespace tacit {

// Whether mpirun or srun started this process as one of several.
bool launched_as_rank();

// MPI's world under such a launcher. Otherwise this process alone, and MPI is never loaded.
// Throws InputError if MPI has another count of ranks than the launcher.
std::unique_ptr<Communicator> join_world();
// The ranks of a communicator that the caller owns, by its MPI_Comm_c2f handle. Throws InputError.
std::unique_ptr<Communicator> borrow_world(int handle);

}  // namespace tacit
