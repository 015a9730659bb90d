// Several ranks as threads of one process, for tests that need no MPI.
#pragma once

#include <functional>

#include "engine/communicator.h"

namespace tacit::testing {

// Runs `body` once for each rank. If one throws, the others' collectives throw too, and the first
// exception is rethrown here. Catch2's assertions are not thread-safe: check results afterwards.
void run_ranks(int count, const std::function<void(Communicator&)>& body);

}  // namespace tacit::testing
