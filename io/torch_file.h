// The files of torch.save: a pickle, and beside it the storages that its tensors are views of.
#pragma once

#include "io/safetensors.h"
#include "io/zip.h"

namespace tacit {

// In the metadata: a JSON object of the checkpoint's "args", "hyper_parameters" and the like.
inline constexpr const char* torch_settings_key = "torch.settings";

// Both readers give the tensors in nested dicts and lists, named as in "state_dict.conv1.weight" or "[0].conv1.weight".
// Other keys than text, as in an optimiser's state, and objects' attributes are passed over. Both throw InputError.

// Since PyTorch 1.6: FOLDER/data.pkl, and FOLDER/data/KEY for each storage.
Safetensors read_torch_zip(ZipFile& zip);
bool is_torch_zip(const ZipFile& zip);

// Before that: five pickles, and then the storages.
Safetensors read_torch_legacy(std::string_view bytes, std::string_view file);
bool is_torch_legacy(std::string_view start);

}  // namespace tacit
