// A body from a user's files.
#pragma once

#include <filesystem>

#include "data/pairs/synthetic/body.h"

namespace tacit::synthetic {

struct RigFiles {
  std::filesystem::path mesh, skeleton, weights;  // .obj, .mhskel and .mhw
};

// `path` is one of the three files, or their folder. Throws InputError.
RigFiles find_rig_files(const std::filesystem::path& path);

// The mesh's largest connected piece, turned and scaled to stand as every body does. Throws InputError.
Body rigged_body(const RigFiles& files);

}  // namespace tacit::synthetic
