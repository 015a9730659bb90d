#include "io/pickle.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <span>

#include "engine/error.h"

namespace tacit {
namespace {

using Kind = PickleValue::Kind;
using Items = std::span<const PickleValue* const>;

// Named as in Python's pickletools.
enum class Opcode : uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  pop_one = '0',
  pop_mark = '1',
  dup = '2',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  text_int = 'I',
  binint = 'J',
  binint1 = 'K',
  text_long = 'L',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  inst = 'i',
  long_binget = 'j',
  obj = 'o',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  ext1 = 0x82,
  ext2 = 0x83,
  ext4 = 0x84,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  long4 = 0x8b,
  short_binunicode = 0x8c,
  binunicode8 = 0x8d,
  binbytes8 = 0x8e,
  empty_set = 0x8f,
  additems = 0x90,
  frozenset = 0x91,
  newobj_ex = 0x92,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
  readonly_buffer = 0x98,
};

// What a name that a pickle would import stands for here.
enum class Constructor : uint8_t {
  dict,
  list,
  bytes,
  ignored,  // Gives None: nothing here needs its value.
  numpy_type,
  numpy_array,
  numpy_buffer,
  tensor,
  parameter,
  tensor_with_attributes,
};

using NamedConstructor = std::pair<std::string_view, Constructor>;
constexpr auto constructors = std::to_array<NamedConstructor>({
    {"collections.OrderedDict", Constructor::dict},
    {"collections.Counter", Constructor::dict},
    {"builtins.set", Constructor::list},
    {"builtins.frozenset", Constructor::list},
    {"torch.Size", Constructor::list},
    {"builtins.bytes", Constructor::bytes},
    {"_codecs.encode", Constructor::bytes},
    {"torch.device", Constructor::ignored},
    {"numpy.ndarray", Constructor::ignored},
    {"numpy.core.multiarray.scalar", Constructor::ignored},
    {"numpy.dtype", Constructor::numpy_type},
    {"numpy.core.multiarray._reconstruct", Constructor::numpy_array},
    {"numpy.core.numeric._frombuffer", Constructor::numpy_buffer},
    {"torch._utils._rebuild_tensor", Constructor::tensor},
    {"torch._utils._rebuild_tensor_v2", Constructor::tensor},
    {"torch._utils._rebuild_parameter", Constructor::parameter},
    {"torch._utils._rebuild_parameter_with_state", Constructor::parameter},
    {"torch._tensor._rebuild_from_type_v2", Constructor::tensor_with_attributes},
});

std::optional<ElementType> torch_storage_type(std::string_view name) {
  if (name == "torch.BFloat16Storage") return ElementType{ElementType::Kind::bfloat, 2};
  using Coded = std::pair<std::string_view, std::string_view>;
  for (const auto& [type, code] : {Coded{"Float", "f4"},
                                   {"Double", "f8"},
                                   {"Half", "f2"},
                                   {"Long", "i8"},
                                   {"Int", "i4"},
                                   {"Short", "i2"},
                                   {"Char", "i1"},
                                   {"Byte", "u1"},
                                   {"Bool", "b1"}}) {
    if (name == fmt::format("torch.{}Storage", type)) return ElementType::from_numpy(code);
  }
  return std::nullopt;
}

// Of the storages whose tensors are passed over. An old file's other storages lie beyond them.
int bytes_of_unread_element(std::string_view storage) {
  using Sized = std::pair<std::string_view, int>;
  for (const auto& [type, bytes] : {Sized{"torch.ComplexDouble", 16},
                                    {"torch.ComplexFloat", 8},
                                    {"torch.QInt32", 4},
                                    {"torch.QInt8", 1},
                                    {"torch.QUInt8", 1},
                                    {"torch.storage.Untyped", 1}}) {
    if (storage == fmt::format("{}Storage", type)) return bytes;
  }
  return 0;
}

// Python 2 and NumPy 2 have other names for the same modules.
std::string module_name(std::string_view module) {
  if (module == "__builtin__") return "builtins";
  constexpr std::string_view renamed = "numpy._core.";
  return module.starts_with(renamed) ? fmt::format("numpy.core.{}", module.substr(renamed.size()))
                                     : std::string(module);
}

constexpr size_t max_values = 2'000'000;  // A checkpoint of ResNet-200 with its optimiser has about 40,000.
constexpr size_t max_open_marks = 1000, max_name_bytes = 200;

[[noreturn]] void refuse_object(std::string_view file, std::string_view name) {
  throw InputError(
      fmt::format("{} holds a Python object, {}. Only tensors and plain containers are read, so that nothing in a "
                  "file is ever run. Save the tensors alone, as torch.save(model.state_dict(), ...) does.",
                  file, printable(name)));
}

}  // namespace

class Pickle::Machine {
 public:
  Machine(Pickle& pickle, std::string_view file, Objects objects)
      : pickle_(pickle), input_(pickle.rest_), file_(file), objects_(objects), copy_allowance_(2 * input_.size()) {}

  const PickleValue* run() {
    const auto next = [&] { return static_cast<Opcode>(number(1)); };
    for (Opcode opcode = next(); opcode != Opcode::stop; opcode = next()) step(opcode);
    return pop();
  }

 private:
  void step(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case proto: return number(1) <= 5 ? void() : refuse("it is no pickle of protocol 1 to 5");
      case none: return push({});
      case newtrue:
      case newfalse: return push_bool(opcode == newtrue);
      case binint1: return push_integer(static_cast<int64_t>(number(1)));
      case binint2: return push_integer(static_cast<int64_t>(number(2)));
      case binint: return push_integer(static_cast<int32_t>(number(4)));
      case long1: return push_long(take(number(1)));
      case long4: return push_long(take(number(4)));
      case text_int:
      case text_long: return push_decimal(line());
      case binfloat: return push({.kind = Kind::real, .real = std::bit_cast<double>(__builtin_bswap64(number(8)))});

      case short_binstring:
      case short_binbytes:
      case short_binunicode: return push_text(take(number(1)));
      case binstring:
      case binbytes:
      case binunicode: return push_text(take(number(4)));
      case binbytes8:
      case binunicode8:
      case bytearray8: return push_text(take(number(8)));

      case empty_dict: return push({.kind = Kind::dict});
      case empty_list:
      case empty_set:
      case empty_tuple: return push_list({});
      case tuple1: return push_list(pop(1));
      case tuple2: return push_list(pop(2));
      case tuple3: return push_list(pop(3));
      case tuple:
      case frozenset: return push_list(pop_to_mark());
      case append: return extend(Kind::list, pop(1));
      case appends:
      case additems: return extend(Kind::list, pop_to_mark());
      case setitem: return extend(Kind::dict, pop(2));
      case setitems: return extend(Kind::dict, pop_to_mark());

      case mark: return open_mark();
      case dup: return push_again(top());
      case pop_one: return void(pop());
      case pop_mark: return void(pop_to_mark());
      case binput: return remember(number(1));
      case long_binput: return remember(number(4));
      case memoize: return remember(memo_.size());
      case binget: return recall(number(1));
      case long_binget: return recall(number(4));
      case frame: return void(take(8));
      case readonly_buffer: return;

      case global: return push_global(std::array{line(), line()});
      case stack_global: return push_global(texts(pop(2)));
      case binpersid: return push_persistent(pop());
      case ext1: return push_extension(number(1));
      case ext2: return push_extension(number(2));
      case ext4: return push_extension(number(4));
      case inst: return pop_to_mark(), push_global(std::array{line(), line()});
      case obj: return push_instance(pop_to_mark());
      case newobj: return push_instance(pop(2));
      case newobj_ex: return push_instance(pop(3));
      case reduce: return construct(pop(2));
      case build: return set_state(pop());
      default: refuse(fmt::format("its pickle has the unexpected opcode {:#04x}", static_cast<int>(opcode)));
    }
  }

  [[noreturn]] void refuse(std::string_view reason = "its pickle is malformed") const { refuse_damaged(file_, reason); }

  // ---- The input ----

  std::string_view take(uint64_t bytes) {
    if (bytes > input_.size()) refuse("it is cut short");
    const std::string_view taken = input_.substr(0, bytes);
    input_.remove_prefix(bytes);
    return taken;
  }
  uint64_t number(size_t bytes) {
    uint64_t value = 0;
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }
  std::string_view line() {
    const std::string_view text = take(input_.find('\n'));
    take(1);
    return text;
  }

  // ---- The stack and the memo. Both hold pointers, so no use of a value copies it. ----

  void push(PickleValue value) {
    if (pickle_.values_.size() == max_values) refuse("its pickle holds too many values");
    stack_.push_back(&pickle_.values_.emplace_back(std::move(value)));
  }
  void push_again(PickleValue* value) {
    if (stack_.size() >= max_values) refuse();
    stack_.push_back(value);
  }
  void push_bool(bool value) { push({.kind = Kind::integer, .integer = value ? 1 : 0, .text = "bool"}); }
  void push_integer(int64_t value) { push({.kind = Kind::integer, .integer = value}); }
  void push_text(std::string_view text) { push({.kind = Kind::text, .text = text}); }
  void push_list(std::vector<const PickleValue*> items) { push({.kind = Kind::list, .items = std::move(items)}); }
  void push_layout(Kind kind, StoredArray layout, std::string_view text = {}) {
    push({.kind = kind, .text = text, .layout = &pickle_.layouts_.emplace_back(std::move(layout))});
  }

  // Two's complement. An integer too long for 64 bits becomes None.
  void push_long(std::string_view bytes) {
    if (bytes.size() > 8) return push({});
    int64_t value = !bytes.empty() && static_cast<int8_t>(bytes.back()) < 0 ? -1 : 0;
    std::ranges::copy(bytes, reinterpret_cast<char*>(&value));
    push_integer(value);
  }

  // Protocol 1 writes bools and long integers as text. Here too, one that is too long becomes None.
  void push_decimal(std::string_view digits) {
    if (digits == "00" || digits == "01") return push_bool(digits == "01");
    int64_t value = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc()) return push({});
    push_integer(value);
  }

  size_t floor() const { return marks_.empty() ? 0 : marks_.back(); }
  PickleValue* top() const {
    if (stack_.size() == floor()) refuse();
    return stack_.back();
  }
  const PickleValue* pop() { return pop(1)[0]; }
  std::vector<const PickleValue*> pop(size_t count) {
    if (count > stack_.size() - floor()) refuse();
    std::vector<const PickleValue*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  void open_mark() {
    if (marks_.size() == max_open_marks) refuse("its pickle is nested too deeply");
    marks_.push_back(stack_.size());
  }
  std::vector<const PickleValue*> pop_to_mark() {
    if (marks_.empty()) refuse();
    std::vector<const PickleValue*> items = pop(stack_.size() - floor());
    marks_.pop_back();
    return items;
  }

  void extend(Kind kind, Items items) {
    const bool is_object = top()->kind == Kind::object;
    if (is_object && kind == Kind::list) return;
    if ((!is_object && top()->kind != kind) || (kind == Kind::dict && items.size() % 2 != 0)) refuse();
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }

  void remember(uint64_t slot) {
    if (memo_.size() == max_values) refuse("its pickle holds too many values");
    memo_[slot] = top();
  }
  void recall(uint64_t slot) {
    if (!memo_.contains(slot)) refuse();
    push_again(memo_[slot]);
  }

  // Constructors do copy, and the memo could hand them one large value over and over.
  void will_copy(size_t count) {
    if (count > copy_allowance_) refuse("its pickle repeats itself too often");
    copy_allowance_ -= count;
  }

  // ---- Values of an expected kind ----

  const PickleValue& expect(const PickleValue* value, Kind kind) const {
    if (value->kind == kind) return *value;
    if (value->kind == Kind::object) refuse_object(file_, value->text);
    refuse();
  }
  int64_t integer(const PickleValue* value) const { return expect(value, Kind::integer).integer; }
  std::string_view text(const PickleValue* value) const { return expect(value, Kind::text).text; }
  std::array<std::string_view, 2> texts(Items two) const { return {text(two[0]), text(two[1])}; }
  Items list(const PickleValue* value, size_t at_least = 0) const {
    if (expect(value, Kind::list).items.size() < at_least) refuse();
    return value->items;
  }
  Shape shape(const PickleValue* value) const {
    if (list(value).size() > StoredArray::max_axes) refuse("an array has too many axes");
    Shape sizes;
    for (const PickleValue* size : list(value)) sizes.push_back(integer(size));
    return sizes;
  }
  ElementType element_type(const PickleValue* value) const { return expect(value, Kind::element_type).layout->type; }

  // ---- What Python would import and call ----

  void push_global(std::array<std::string_view, 2> path) {
    const std::string name =
        fmt::format("{}.{}", module_name(path[0].substr(0, max_name_bytes)), path[1].substr(0, max_name_bytes));
    if (const auto* known = std::ranges::find(constructors, name, &NamedConstructor::first);
        known != constructors.end()) {
      return push({.kind = Kind::constructor, .integer = static_cast<int64_t>(known->second)});
    }
    const std::optional<ElementType> type = torch_storage_type(name);
    if (type) return push_layout(Kind::element_type, {.type = *type});
    push_unknown(name);
  }

  void push_unknown(const std::string& name) {
    if (objects_ == Objects::refused) refuse_object(file_, name);
    will_copy(name.size());
    push({.kind = Kind::object, .text = pickle_.decoded_.emplace_back(name)});
    if (pickle_.first_object_.empty()) pickle_.first_object_ = top()->text;
  }

  void push_extension(uint64_t code) { push_unknown(fmt::format("copyreg's extension {}", code)); }

  // Whatever is made by an object, or from one, is a new and empty object of that name.
  void push_like(const PickleValue& object) { push({.kind = Kind::object, .text = object.text}); }
  // (class, ...)
  void push_instance(Items parts) {
    if (parts.empty()) refuse();
    push_like(expect(parts[0], Kind::object));
  }
  static const PickleValue* object_among(Items items) {
    items = items.first(std::min<size_t>(items.size(), 3));  // Arrays and tensors have their types among these.
    const auto found = std::ranges::find(items, Kind::object, &PickleValue::kind);
    return found == items.end() ? nullptr : *found;
  }

  // Old files keep a network's class as ("module", class, its file, its source).
  void push_persistent(const PickleValue* id) {
    if (text(list(id, 2)[0]) == "module") return push_instance(list(id).subspan(1));
    push_storage(list(id, 5));
  }

  // ("storage", type, key, device, count), and in old files the part of it that is meant: (key, offset, count).
  void push_storage(Items id) {
    const bool readable = id[1]->kind != Kind::object;
    const Storage storage{readable ? element_type(id[1]).bytes : bytes_of_unread_element(id[1]->text), integer(id[4])};
    const std::string_view key = text(id[2]);
    if (text(id[0]) != "storage" || key.size() > max_name_bytes || storage.count < 0) refuse();
    pickle_.storages_.emplace(key, storage);
    if (!readable) return push_like(*id[1]);
    const bool is_part = id.size() > 5 && id[5]->kind != Kind::none;
    push_layout(Kind::storage, {.type = element_type(id[1]), .offset = is_part ? integer(list(id[5], 3)[1]) : 0}, key);
  }

  // How protocol 1 makes an object: (class, base class, the base's value).
  void push_reconstructed(Items a) {
    push_instance(a);
    if (a[2]->kind == Kind::dict) top()->items = copy(a[2]->items);
  }

  void construct(Items call) {
    if (call[0]->kind == Kind::object && call[0]->text == "copy_reg._reconstructor")
      return push_reconstructed(list(call[1], 3));
    if (call[0]->kind == Kind::object) return push_like(*call[0]);
    const PickleValue* arguments = call[1];
    const auto constructor = static_cast<Constructor>(expect(call[0], Kind::constructor).integer);
    const PickleValue* object = object_among(list(arguments));
    if (object != nullptr && constructor != Constructor::tensor_with_attributes) return push_like(*object);
    switch (constructor) {
      case Constructor::dict: return push_dict(list(arguments));
      case Constructor::list: return push_list(copy(list(list(arguments, 1)[0])));
      case Constructor::bytes: return push_latin1(list(arguments).empty() ? "" : text(list(arguments)[0]));
      case Constructor::ignored: return push({});
      case Constructor::numpy_type: return push_numpy_type(text(list(arguments, 1)[0]));
      case Constructor::numpy_array: return push_layout(Kind::array, {.shape = {0}});  // Its state follows.
      case Constructor::numpy_buffer: return push_buffer(list(arguments, 4));
      case Constructor::tensor: return push_tensor(list(arguments, 4));
      case Constructor::parameter: return push(expect(list(arguments, 1)[0], Kind::tensor));
      case Constructor::tensor_with_attributes: return push_typed_tensor(list(arguments, 3));
    }
  }

  // (constructor, class, its arguments, attributes). The class is an object, and changes no value.
  void push_typed_tensor(Items a) {
    const bool plain =
        a[0]->kind == Kind::constructor && static_cast<Constructor>(a[0]->integer) == Constructor::tensor;
    if (plain && object_among(list(a[2])) == nullptr) return push_tensor(list(a[2], 4));
    push_like(expect(a[1], Kind::object));
  }

  std::vector<const PickleValue*> copy(Items items) {
    will_copy(items.size());
    return {items.begin(), items.end()};
  }

  // From nothing, from another dict, or from pairs.
  void push_dict(Items arguments) {
    PickleValue dict{.kind = Kind::dict};
    if (!arguments.empty() && arguments[0]->kind == Kind::dict) {
      dict.items = copy(arguments[0]->items);
    } else if (!arguments.empty()) {
      for (const PickleValue* pair : copy(list(arguments[0]))) {
        dict.items.insert(dict.items.end(), {list(pair, 2)[0], list(pair, 2)[1]});
      }
    }
    push(std::move(dict));
  }

  // Protocol 2 has no bytes, so Python 3 writes them as a str with one code point for each.
  void push_latin1(std::string_view utf8) {
    will_copy(utf8.size());
    std::string& bytes = pickle_.decoded_.emplace_back();
    for (size_t i = 0; i < utf8.size(); ++i) {
      const auto lead = static_cast<uint8_t>(utf8[i]);
      if (lead >= 0x80 && ((lead & 0xfe) != 0xc2 || ++i == utf8.size())) refuse();
      bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6 | (utf8[i] & 0x3f));
    }
    push_text(bytes);
  }

  void push_numpy_type(std::string_view code) {
    const std::optional<ElementType> type = ElementType::from_numpy(code);
    if (!type) return push_unknown(fmt::format("numpy.dtype('{}')", printable(code)));
    push_layout(Kind::element_type, {.type = *type});
  }

  // (bytes, type, shape, order)
  void push_buffer(Items a) {
    push_layout(Kind::array, {.type = element_type(a[1]), .shape = shape(a[2]), .column_major = text(a[3]) == "F"},
                text(a[0]));
  }

  // (storage, offset, shape, strides, ...)
  void push_tensor(Items a) {
    const PickleValue& storage = expect(a[0], Kind::storage);
    StoredArray layout{.type = storage.layout->type, .shape = shape(a[2]), .strides = shape(a[3])};
    if (__builtin_add_overflow(storage.layout->offset, integer(a[1]), &layout.offset)) refuse();
    push_layout(Kind::tensor, std::move(layout), storage.text);
  }

  void set_state(const PickleValue* state) {
    PickleValue& value = *top();
    if (value.kind == Kind::object) value.state = state;
    if (value.kind == Kind::dict || value.kind == Kind::object) return;  // A state dict's is its "_metadata".
    if (pickle_.layouts_.size() >= max_values) refuse("its pickle holds too many values");
    StoredArray layout;
    if (value.kind == Kind::element_type) {  // (version, byte order, ...)
      layout.type = value.layout->type;
      layout.type.big_endian = text(list(state, 2)[1]) == ">";
    } else {  // (version, shape, type, column-major, bytes)
      expect(&value, Kind::array);
      const Items s = list(state, 5);
      if (const PickleValue* type = object_among(s)) return void(value = {.kind = Kind::object, .text = type->text});
      layout = {.type = element_type(s[2]), .shape = shape(s[1]), .column_major = integer(s[3]) != 0};
      value.text = text(s[4]);
    }
    value.layout = &pickle_.layouts_.emplace_back(std::move(layout));
  }

  Pickle& pickle_;
  std::string_view& input_;
  std::string_view file_;
  Objects objects_;
  size_t copy_allowance_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;  // Heights of the stack.
  std::map<uint64_t, PickleValue*> memo_;
};

Pickle::Pickle(std::string_view bytes, std::string_view file, Objects objects) : rest_(bytes) {
  root_ = Machine(*this, file, objects).run();
  size_ = bytes.size() - rest_.size();
}

void Pickle::require_no_objects(std::string_view file) const {
  if (!first_object_.empty()) refuse_object(file, first_object_);
}

const PickleValue* PickleValue::find(std::string_view key) const {
  const PickleValue* found = nullptr;
  for (size_t i = 0; kind == Kind::dict && i < items.size(); i += 2) {
    if (items[i]->kind == Kind::text && items[i]->text == key) found = items[i + 1];
  }
  return found;
}

}  // namespace tacit
