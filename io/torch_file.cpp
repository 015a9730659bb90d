#include "io/torch_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "engine/error.h"
#include "io/json.h"
#include "io/pickle.h"

namespace tacit {
namespace {

using Kind = PickleValue::Kind;
using NamedTensors = std::map<std::string, const PickleValue*>;

bool has_entries(const PickleValue& value) { return value.kind == Kind::dict || value.kind == Kind::object; }

// A container can hold itself, or the same container many times over, so the walk has limits.
class TensorFinder {
 public:
  TensorFinder(const Pickle& pickle, std::string_view file)
      : file_(file), visits_left_(most_tensors + std::min(pickle.size(), 16 * most_tensors)) {
    visit(pickle.root(), "");
    if (found.empty() && cut_short_) refuse_endless();
  }

  NamedTensors found;

 private:
  static constexpr size_t most_tensors = 200'000;

  [[noreturn]] void refuse_endless() const { refuse_damaged(file_, "its dicts are nested or repeated without end"); }

  void visit(const PickleValue& value, const std::string& name) {
    if (value.kind == Kind::tensor) found[name] = &value;
    if (value.items.empty() || name.size() > 500) return;
    if (path_.size() == 16 || std::ranges::count(path_, &value) > 0) return void(cut_short_ = true);
    path_.push_back(&value);
    for (size_t i = 0; i < value.items.size(); i += has_entries(value) ? 2 : 1) {
      if (visits_left_-- == 0 || found.size() > most_tensors) refuse_endless();
      const PickleValue& item = *value.items[i];
      if (!has_entries(value)) {  // A tensor that lies bare in a list has no name, and so is no network's.
        if (!item.items.empty()) visit(item, fmt::format("{}[{}]", name, i));
      } else if (item.kind == Kind::text && name.size() + item.text.size() <= 500) {
        visit(*value.items[i + 1], (name + (name.empty() ? "" : ".")).append(item.text));
      }
    }
    path_.pop_back();
  }

  std::string_view file_;
  size_t visits_left_;
  std::vector<const PickleValue*> path_;
  bool cut_short_ = false;
};

// Gives a training's settings as JSON. Whatever is not a small, plain value or container becomes null.
class SettingsReader {
 public:
  Json json_of(const PickleValue& value, int depth = 0) {
    if (depth > 16 || values_left_ == 0) return nullptr;
    --values_left_;
    if (value.kind == Kind::integer) return value.text.empty() ? Json(value.integer) : Json(value.integer != 0);
    if (value.kind == Kind::real) return value.real;
    if (value.kind == Kind::text && value.text.size() <= longest_text) return value.text;
    if (const PickleValue* inner = contents_of(value)) return json_of(*inner, depth + 1);
    if (has_entries(value) && (value.kind == Kind::dict || !value.items.empty())) return entries_of(value, depth);
    if (value.kind != Kind::list || value.items.size() > longest_list) return nullptr;
    Json list = Json::array();
    for (const PickleValue* item : value.items) list.push_back(json_of(*item, depth + 1));
    return list;
  }

 private:
  static constexpr size_t longest_text = 200, longest_list = 64, most_entries = 1000;

  // Of a Namespace, or of one of OmegaConf's nodes. Null for any other value.
  static const PickleValue* contents_of(const PickleValue& value) {
    if (value.state == nullptr || value.state->items.size() > 2 * most_entries) return nullptr;
    if (value.text.ends_with("Namespace")) return value.state;
    if (!value.text.starts_with("omegaconf.")) return nullptr;
    const PickleValue* content = value.state->find("_content");
    return content != nullptr ? content : value.state->find("_val");
  }

  Json entries_of(const PickleValue& dict, int depth) {
    Json object = Json::object();
    for (size_t i = 0; i < std::min(dict.items.size(), 2 * most_entries) && values_left_ > 0; i += 2) {
      const Json key = json_of(*dict.items[i], depth + 1);
      if (key.is_string()) object[key.get<std::string>()] = json_of(*dict.items[i + 1], depth + 1);
    }
    return object;
  }

  int values_left_ = 20'000;
};

std::string training_settings(const PickleValue& root) {
  SettingsReader reader;
  Json settings = Json::object();
  for (const char* key : {"arch", "version", "args", "hyper_parameters", "hparams", "cfg", "config", "lightly_train"}) {
    if (const PickleValue* value = root.find(key)) settings[key] = reader.json_of(*value);
  }
  return json_text(settings);
}

// `storage_of` is asked once for each key, and its answer must last until the next.
Safetensors unpack_tensors(const Pickle& pickle, std::string_view file, bool big_endian,
                           const std::function<std::string_view(std::string_view key)>& storage_of) {
  const TensorFinder finder(pickle, file);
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
  return {std::move(arrays), {{torch_settings_key, training_settings(pickle.root())}}};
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

Safetensors read_torch_zip(ZipFile& zip) {
  const std::string folder = folder_in(zip).value_or("");
  const std::string bytes = zip.read(folder + "data.pkl");
  const bool big_endian = zip.contains(folder + "byteorder") && zip.read(folder + "byteorder") == "big";
  std::string storage;
  return unpack_tensors(Pickle(bytes, zip.path(), Pickle::Objects::passed_over), zip.path(), big_endian,
                        [&](std::string_view key) {
                          return std::string_view(storage = zip.read(fmt::format("{}data/{}", folder, key)));
                        });
}

bool is_torch_legacy(std::string_view start) {
  constexpr std::string_view magic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  return start.substr(0, 32).find(magic) != start.npos ||
         start.starts_with("L119547037146038801333356L");  // Protocol 1
}

Safetensors read_torch_legacy(std::string_view bytes, std::string_view file) {
  if (!is_torch_legacy(bytes)) {
    throw InputError(fmt::format("{} is a pickle that torch.save did not write. Save its tensors with that.", file));
  }
  for (int i = 0; i < 3; ++i) bytes = Pickle(bytes, file).rest();  // That number, a version and the machine's types.
  const Pickle contents(bytes, file, Pickle::Objects::passed_over), keys(contents.rest(), file);
  bytes = keys.rest();

  std::map<std::string_view, std::string_view> storages;  // Each is its count of elements, and then they.
  for (const PickleValue* key : keys.root().items) {
    const auto known = contents.storages().find(key->text);
    if (known == contents.storages().end()) refuse_damaged(file, "it lists a storage that no tensor uses");
    const auto [size, count] = known->second;
    if (size == 0) refuse_damaged(file, "it has a storage of an unknown type");
    if (bytes.size() < sizeof count || count > static_cast<int64_t>(bytes.size() - sizeof count) / size) {
      refuse_damaged(file, "it is cut short");
    }
    if (std::memcmp(bytes.data(), &count, sizeof count) != 0) refuse_damaged(file, "it gives a storage two sizes");
    storages[key->text] = bytes.substr(sizeof count, count * size);
    bytes.remove_prefix(sizeof count + count * size);
  }
  return unpack_tensors(contents, file, false, [&](std::string_view key) {
    if (!storages.contains(key)) refuse_damaged(file, "a tensor's storage is missing");
    return storages.at(key);
  });
}

}  // namespace tacit
