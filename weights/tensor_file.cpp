#include "weights/tensor_file.h"

#include <fmt/core.h>

#include <fstream>

#include "engine/error.h"
#include "io/input_file.h"
#include "io/npy.h"
#include "io/stored_array.h"
#include "io/torch_file.h"
#include "weights/onnx.h"
#include "weights/shards.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view readable = "Name a run, or weights as safetensors, from torch.save, or as .npz.";

// Up to `count` bytes from an offset, which counts from the end if it is negative. None unless it is a regular file.
std::string peek(const fs::path& path, int64_t offset, size_t count) {
  if (std::error_code absent; !fs::is_regular_file(path, absent)) return "";
  std::ifstream file(path, std::ios::binary);
  std::string bytes(count, '\0');
  file.seekg(offset, offset < 0 ? std::ios::end : std::ios::beg).read(bytes.data(), std::ssize(bytes));
  bytes.resize(file.gcount());
  return bytes;
}

NamedArrays read_npz(ZipFile& zip) {
  NamedArrays arrays;
  for (const std::string& name : zip.names()) {
    if (!name.ends_with(".npy")) continue;
    arrays[name.substr(0, name.size() - 4)] =
        parse_npy(zip.read(name), fmt::format("{} in {}", printable(name), zip.path()));
  }
  if (arrays.empty()) throw InputError(fmt::format("{} is a zip archive of other files. Unpack it first.", zip.path()));
  return arrays;
}

// What a file is that people mistake for weights that tacit reads, and what to do about it.
std::string_view diagnosis(const fs::path& path, std::string_view start) {
  if (start.starts_with("version https://git-lfs")) return "a Git LFS pointer. Fetch the file with `git lfs pull`.";
  if (start.starts_with("\x89HDF")) return "an HDF5 file, as Keras writes. Use the model's PyTorch weights.";
  if (start.starts_with("\x1f\x8b")) return "compressed with gzip. Unpack it first.";
  if (start.starts_with("\x93NUMPY")) return "a single NumPy array. Weights come as .npz.";
  if (start.starts_with('<')) return "a web page. Download the weights themselves.";
  if (peek(path, 257, 5) == "ustar") {
    return "a tar archive. Unpack it, or if PyTorch wrote it in 2017, load it there and save it again.";
  }
  if (path.extension() == ".onnx") return "ONNX that tacit did not write. Use the model's PyTorch weights.";
  return "";
}

}  // namespace

void refuse_tensorflow_checkpoint(const fs::path& path) {
  const auto is_index = [](const fs::path& file) { return peek(file, -8, 8) == "\x57\xfb\x80\x8b\x24\x75\x47\xdb"; };
  const auto is_list = [](const fs::path& file) { return peek(file, 0, 22) == "model_checkpoint_path:"; };
  const std::string extension = path.extension();
  std::error_code absent;
  if (is_index(path) || is_list(path) || is_list(path / "checkpoint") || is_index(path / "variables/variables.index") ||
      (!fs::exists(path, absent) && is_index(path.string() + ".index")) || extension.starts_with(".data-0") ||
      (extension == ".meta" && is_index(fs::path(path).replace_extension(".index")))) {
    throw InputError(
        fmt::format("{} is a TensorFlow checkpoint, which tacit does not read. Convert it to .npz with tensorpack's "
                    "dump-model-params.py, as moco.tensorflow's releases were.",
                    path.string()));
  }
}

Safetensors read_tensor_file(const fs::path& path) {
  const std::string start = peek(path, 0, 64);
  if (is_shard_index(path) && !start.empty()) return {.tensors = read_shards(path)};
  if (start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv) return read_safetensors(path);
  if (start.starts_with("PK\3\4")) {
    ZipFile zip(path);
    return is_torch_zip(zip) ? read_torch_zip(zip) : Safetensors{.tensors = read_npz(zip)};
  }
  if (start.starts_with('\x80') || is_torch_legacy(start)) return read_torch_legacy(read_unpacked(path), path.string());
  if (is_our_onnx(start)) return parse_onnx(read_unpacked(path), path.string());

  if (const std::string_view what = diagnosis(path, start); !what.empty()) {
    throw InputError(fmt::format("{} is {}", path.string(), what));
  }
  if (std::error_code absent; !fs::is_regular_file(path, absent) || !std::ifstream(path)) {
    throw InputError(fmt::format("{} cannot be read. Check the path.", path.string()));
  }
  throw InputError(fmt::format("{} is damaged or not a file of weights. {}", path.string(), readable));
}

}  // namespace tacit
