#include "io/torch_file.h"

#include <fmt/core.h>

#include <functional>

#include "engine/error.h"
#include "io/pickle.h"

namespace tacit {
namespace {

using Kind = PickleValue::Kind;
using NamedTensors = std::map<std::string, const PickleValue*>;

// A dict can hold itself, or the same dict many times over, so the walk has limits.
class TensorFinder {
 public:
  explicit TensorFinder(std::string_view file) : file_(file) {}

  void visit(const PickleValue& value, const std::string& name, int depth) {
    if (value.kind == Kind::tensor) found[name] = &value;
    for (size_t i = 0; value.kind == Kind::dict && i < value.items.size(); i += 2) {
      if (++visits_ > 200'000 || depth == 16) refuse_damaged(file_, "its dicts are nested or repeated without end");
      const PickleValue& key = *value.items[i];
      if (key.kind != Kind::text || name.size() + key.text.size() > 500) continue;
      visit(*value.items[i + 1], (name + (name.empty() ? "" : ".")).append(key.text), depth + 1);
    }
  }

  NamedTensors found;

 private:
  std::string_view file_;
  int visits_ = 0;
};

// `storage_of` is asked once for each key, and its answer must last until the next.
NamedArrays unpack_tensors(const Pickle& pickle, std::string_view file, bool big_endian,
                           const std::function<std::string_view(std::string_view key)>& storage_of) {
  TensorFinder finder(file);
  finder.visit(pickle.root(), "", 0);
  if (finder.found.empty()) pickle.require_no_objects(file);  // It may be a whole network that was saved.
  std::map<std::string_view, NamedTensors> by_storage;
  for (const auto& tensor : finder.found) by_storage[tensor.second->text].insert(tensor);

  NamedArrays arrays;
  for (const auto& [key, tensors] : by_storage) {
    const std::string_view storage = storage_of(key);
    size_t copied = 0;
    for (const auto& [name, tensor] : tensors) {
      StoredArray layout = *tensor->layout;
      layout.type.big_endian = big_endian;
      const Array& array = arrays[name] = layout.unpack(storage, fmt::format("{} in {}", printable(name), file));
      copied += array.count() * layout.type.bytes;  // Tied weights are copied more than once.
      if (copied > 16 * storage.size() + 4096) refuse_damaged(file, "too many of its tensors overlap");
    }
  }
  return arrays;
}

// "archive/", if it holds "archive/data.pkl".
std::optional<std::string> folder_in(const ZipFile& zip) {
  for (const std::string& name : zip.names()) {
    std::string folder = name.substr(0, name.find('/') + 1);
    if (name == folder + "data.pkl") return folder;
  }
  return std::nullopt;
}

}  // namespace

bool is_torch_zip(const ZipFile& zip) { return folder_in(zip).has_value(); }

NamedArrays read_torch_zip(ZipFile& zip) {
  const std::string folder = folder_in(zip).value_or("");
  const std::string bytes = zip.read(folder + "data.pkl");
  const bool big_endian = zip.contains(folder + "byteorder") && zip.read(folder + "byteorder") == "big";
  std::string storage;
  return unpack_tensors(Pickle(bytes, zip.path(), Pickle::Objects::passed_over), zip.path(), big_endian,
                        [&](std::string_view key) {
                          return std::string_view(storage = zip.read(fmt::format("{}data/{}", folder, key)));
                        });
}

NamedArrays read_torch_legacy(std::string_view bytes, std::string_view file) {
  constexpr std::string_view magic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  if (bytes.substr(0, 32).find(magic) == std::string_view::npos) {
    throw InputError(fmt::format("{} is a pickle that torch.save did not write. Save its tensors with that.", file));
  }
  for (int i = 0; i < 3; ++i) bytes = Pickle(bytes, file).rest();  // That number, a version and the machine's types.
  const Pickle contents(bytes, file, Pickle::Objects::passed_over), keys(contents.rest(), file);
  bytes = keys.rest();

  std::map<std::string_view, std::string_view> storages;  // Each is its count of elements, and then they.
  for (const PickleValue* key : keys.root().items) {
    const auto known = contents.storages().find(key->text);
    if (known == contents.storages().end()) refuse_damaged(file, "it lists a storage that no tensor uses");
    const auto [type, count] = known->second;
    if (bytes.size() < sizeof count || count > static_cast<int64_t>(bytes.size() - sizeof count) / type.bytes) {
      refuse_damaged(file, "it is cut short");
    }
    if (std::memcmp(bytes.data(), &count, sizeof count) != 0) refuse_damaged(file, "it gives a storage two sizes");
    storages[key->text] = bytes.substr(sizeof count, count * type.bytes);
    bytes.remove_prefix(sizeof count + count * type.bytes);
  }
  return unpack_tensors(contents, file, false, [&](std::string_view key) {
    if (!storages.contains(key)) refuse_damaged(file, "a tensor's storage is missing");
    return storages.at(key);
  });
}

}  // namespace tacit
