#include "io/safetensors.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <fstream>

#include "engine/error.h"
#include "io/json.h"
#include "io/output_file.h"
#include "io/stored_array.h"

namespace tacit {
namespace {

static_assert(std::endian::native == std::endian::little);

using TypeName = std::pair<DType, std::string_view>;
constexpr std::array<TypeName, 6> type_names{{{DType::u8, "U8"},
                                              {DType::i32, "I32"},
                                              {DType::f16, "F16"},
                                              {DType::bf16, "BF16"},
                                              {DType::f32, "F32"},
                                              {DType::f64, "F64"}}};
constexpr uint64_t max_header_bytes = 100'000'000;  // The format's own limit.

// Those that the engine lacks. PyTorch's batch norm counts its batches in an I64.
std::optional<ElementType> other_integer_type(const std::string& name) {
  static const std::map<std::string, std::string_view> codes{
      {"BOOL", "b1"}, {"I8", "i1"}, {"I16", "i2"}, {"I64", "i8"}, {"U16", "u2"}, {"U32", "u4"}, {"U64", "u8"}};
  return codes.contains(name) ? ElementType::from_numpy(codes.at(name)) : std::nullopt;
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : path_(path), file_(path, std::ios::binary) {
    std::error_code error;
    unclaimed_ = size_ = std::filesystem::file_size(path, error);
    if (error || !file_) throw InputError(fmt::format("{} cannot be read. Check the path.", path.string()));
  }

  Safetensors read() {
    uint64_t header_bytes = 0;
    claim(0, sizeof header_bytes);
    read_at(0, &header_bytes, sizeof header_bytes);
    if (header_bytes > max_header_bytes) refuse("it does not start with a header");
    claim(sizeof header_bytes, header_bytes);
    std::string text(header_bytes, ' ');
    read_at(sizeof header_bytes, text.data(), header_bytes);
    data_start_ = sizeof header_bytes + header_bytes;

    Safetensors contents;
    try {
      const auto header = parse_json(text, path_.string());
      if (!header.is_object()) refuse("its header is not a JSON object");
      for (const auto& [name, entry] : header.items()) {
        if (name == "__metadata__") {
          entry.get_to(contents.metadata);
        } else {
          contents.tensors[name] = read_tensor(name, entry);
        }
      }
    } catch (const nlohmann::json::exception&) {
      refuse("its header is malformed");
    }
    return contents;
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    throw InputError(fmt::format("{} is damaged or not a safetensors file: {}.", path_.string(), reason));
  }

  // Tensors that overlap could otherwise ask for far more memory than the file holds.
  void claim(uint64_t offset, uint64_t bytes) {
    if (offset > size_ || bytes > size_ - offset || bytes > unclaimed_) refuse("it is cut short");
    unclaimed_ -= bytes;
  }

  void read_at(uint64_t offset, void* to, uint64_t bytes) {
    file_.seekg(static_cast<std::streamoff>(offset));
    if (!file_.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes))) refuse("it is cut short");
  }

  Shape sizes(const nlohmann::json& list) const {
    const auto is_size = [](const nlohmann::json& n) {
      return n.is_number_unsigned() && n.get<uint64_t>() <= INT64_MAX;
    };
    if (!list.is_array() || list.size() > StoredArray::max_axes || !std::all_of(list.begin(), list.end(), is_size)) {
      refuse("its header is malformed");
    }
    return list.get<Shape>();
  }

  Array read_tensor(const std::string& name, const nlohmann::json& entry) {
    const auto type_name = entry.at("dtype").get<std::string>();
    const auto* type = std::ranges::find(type_names, type_name, &TypeName::second);
    const std::optional<ElementType> integer = other_integer_type(type_name);
    if (type == type_names.end() && !integer) {
      refuse(fmt::format("{} has the unsupported type {}", printable(name), printable(type_name)));
    }
    const Shape shape = sizes(entry.at("shape")), offsets = sizes(entry.at("data_offsets"));
    const std::optional<int64_t> count = checked_count(shape);

    int64_t bytes = 0;
    if (offsets.size() != 2 || !count ||
        __builtin_mul_overflow(*count, integer ? integer->bytes : size_of(type->first), &bytes) ||
        bytes != offsets[1] - offsets[0]) {
      refuse(fmt::format("the shape and size of {} disagree", printable(name)));
    }
    const uint64_t begin = offsets[0];
    claim(data_start_ + begin, bytes);
    if (integer) {
      std::string stored(bytes, '\0');
      read_at(data_start_ + begin, stored.data(), bytes);
      return StoredArray{.type = *integer, .shape = shape}.unpack(stored, path_.string());
    }
    Array array(type->first, shape);
    read_at(data_start_ + begin, array.bytes.data(), bytes);
    return array;
  }

  std::filesystem::path path_;
  std::ifstream file_;
  uint64_t size_, unclaimed_, data_start_ = 0;
};

}  // namespace

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  AtomicFile file(path);
  write_safetensors(file, contents);
  file.commit();
}

void write_safetensors(OutputFile& file, const Safetensors& contents) {
  // Widest elements first, so that each tensor is aligned for readers that map the file.
  std::vector<const NamedArrays::value_type*> order;
  for (const auto& entry : contents.tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater(), [](const auto* entry) { return size_of(entry->second.dtype); });

  nlohmann::json header{{"__metadata__", contents.metadata}};
  size_t offset = 0;
  for (const auto* entry : order) {
    const Array& array = entry->second;
    header[entry->first] = {{"dtype", std::ranges::find(type_names, array.dtype, &TypeName::first)->second},
                            {"shape", array.shape},
                            {"data_offsets", {offset, offset + array.bytes.size()}}};
    offset += array.bytes.size();
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');
  const uint64_t header_bytes = text.size();

  file.write(std::as_bytes(std::span(&header_bytes, 1)));
  file.write(text);
  for (const auto* entry : order) file.write(entry->second.bytes);
}

Safetensors read_safetensors(const std::filesystem::path& path) { return Reader(path).read(); }

}  // namespace tacit
