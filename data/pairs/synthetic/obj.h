// Wavefront's .obj format of meshes.
#pragma once

#include <string>

#include "data/pairs/synthetic/mesh.h"

namespace tacit::synthetic {

// Every vertex, in the file's order. Where a group is called "body", the faces are that group's alone.
// Throws InputError.
Mesh read_obj(const std::string& path);

}  // namespace tacit::synthetic
