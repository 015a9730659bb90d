// The entry points that the fuzzers drive: one for each parser that reads a stranger's file.
#pragma once

#include <string_view>

namespace tacit::fuzz {

// "safetensors", "npy", "pickle", "idx", or "weights" for a whole import: torch.save's two formats, .npz and ONNX.
// Or "pair-list", "pair" for the files of one pair, or "rig" for the three of a rigged mesh.
// Or "weights-config" for a model's JSON files, "table", "archive" for a tar or a zip, or "image".
// Returns whether the bytes were accepted. A refusal must be an InputError of one line, or a BadImage: any other
// exception escapes.
bool parse(std::string_view parser, std::string_view bytes);

}  // namespace tacit::fuzz
