// NCCL takes some choices only from the environment, which is the program's to change and not the library's.
#pragma once

namespace tacit::cli {

// Turns off two features that a step gains little from, unless the environment or NCCL's own files have chosen.
// Call it before any thread starts.
void prefer_plain_collectives();

}  // namespace tacit::cli
