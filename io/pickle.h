// Reads Python's pickles (protocols 1 to 5) as data. Nothing is imported or called: the few constructors that
// plain containers, NumPy arrays and PyTorch tensors are written with are recognised by name, and any other is refused
// or passed over.
#pragma once

#include <deque>

#include "io/stored_array.h"

namespace tacit {

// Values are shared, as in Python, so a container may hold itself: whoever walks them must set a limit.
struct PickleValue {
  enum class Kind : uint8_t {
    none,
    integer,  // Also a bool, for which `text` is "bool".
    real,
    text,    // A str, in UTF-8, or bytes.
    list,    // Also a tuple or a set.
    dict,    // `items` holds keys and values in turn.
    array,   // NumPy's: `text` holds its bytes.
    tensor,  // PyTorch's: `text` is the key of its storage, which lies outside the pickle.
    object,  // Of any other class, or that class itself: `text` is its name, and `items` are as a dict's.
    // Parts of arrays and tensors.
    constructor,
    element_type,
    storage,
  };

  Kind kind = Kind::none;
  int64_t integer = 0;
  double real = 0;
  std::string_view text;
  std::vector<const PickleValue*> items;
  const PickleValue* state = nullptr;  // What an object's attributes would be set from.
  const StoredArray* layout =
      nullptr;  // Of an array or a tensor: `layout->unpack(text, file)` gives an array's values.

  // A dict's value for a str or bytes key. Null if there is none, or if this is no dict.
  const PickleValue* find(std::string_view key) const;
};

class Pickle {
 public:
  struct Storage {
    int element_bytes;  // 0 for a type that is not known.
    int64_t count;
  };

  enum class Objects : uint8_t { refused, passed_over };

  // Reads the pickle at the start of `bytes`, which must outlive it. Time and memory are linear in its length, and
  // nothing recurses. Throws InputError, naming `file`.
  Pickle(std::string_view bytes, std::string_view file, Objects objects = Objects::refused);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  size_t size() const { return size_; }  // In bytes.
  // What follows the pickle in `bytes`.
  std::string_view rest() const { return rest_; }
  // Those that its tensors refer to, by key.
  const std::map<std::string_view, Storage>& storages() const { return storages_; }
  // Throws the InputError that refuses the first object that was passed over, if there was one.
  void require_no_objects(std::string_view file) const;

 private:
  class Machine;

  std::deque<PickleValue> values_;
  std::deque<StoredArray> layouts_;
  std::deque<std::string> decoded_;
  std::map<std::string_view, Storage> storages_;
  const PickleValue* root_ = nullptr;
  size_t size_ = 0;
  std::string_view rest_, first_object_;
};

}  // namespace tacit
