// The files of torch.save: a pickle, and beside it the storages that its tensors are views of.
#pragma once

#include "engine/array.h"
#include "io/zip.h"

namespace tacit {

// Both give the tensors in nested dicts, named by their keys joined with dots, as in "state_dict.conv1.weight".
// Lists, other keys than text, as in an optimiser's state, and objects, such as a training's arguments, are passed
// over. Both throw InputError.

// Since PyTorch 1.6: FOLDER/data.pkl, and FOLDER/data/KEY for each storage.
NamedArrays read_torch_zip(ZipFile& zip);
bool is_torch_zip(const ZipFile& zip);

// Before that: five pickles, and then the storages.
NamedArrays read_torch_legacy(std::string_view bytes, std::string_view file);

}  // namespace tacit
