#include "engine/op.h"

namespace tacit {
namespace {

// GCC and Clang both spell the template's argument out in the function's signature.
template <class T>
std::string_view struct_name() {
  const std::string_view signature = __PRETTY_FUNCTION__;
  const size_t begin = signature.find("op::") + 4;
  return signature.substr(begin, signature.find_first_of(";]", begin) - begin);
}

constexpr Access access_of(const In& /*operand*/) { return Access::read; }
constexpr Access access_of(const Out& /*operand*/) { return Access::write; }
constexpr Access access_of(const OptionalOut& /*operand*/) { return Access::optional_write; }
constexpr Access access_of(const InOut& /*operand*/) { return Access::update; }

using Visitor = std::function<void(Operand&, Access)>;

template <class Field>
void visit_field(Field& operand, const Visitor& visit) {
  if (operand) visit(operand, access_of(operand));
}

template <class T>
void visit_field(std::vector<T>& ops, const Visitor& visit) {
  for (T& each : ops) std::apply([&](auto&... field) { (visit_field(field, visit), ...); }, each.operands());
}

}  // namespace

bool is_collective(const Op& op) {
  return std::visit([]<class T>(const T& /*op*/) { return Collective<T>; }, op);
}

std::string_view name_of(const Op& op) {
  return std::visit([]<class T>(const T& /*op*/) { return struct_name<T>(); }, op);
}

void for_each_operand(Op& op, const std::function<void(Operand&, Access)>& visit) {
  const auto visit_all = [&](auto&... field) { (visit_field(field, visit), ...); };
  std::visit([&](auto& typed) { std::apply(visit_all, typed.operands()); }, op);
}

void for_each_operand(const Op& op, const std::function<void(const Operand&, Access)>& visit) {
  Op copy = op;
  for_each_operand(copy, std::function<void(Operand&, Access)>(visit));
}

InPlace in_place_pair(const Op& op) {
  const auto pair_of = []<class T>(const T& typed) -> InPlace {
    if constexpr (requires { &T::in_place; }) {
      T copy = typed;
      const auto [output, input] = copy.in_place();
      if (output && input) return {output.value, input.value};
    }
    return {};
  };
  return std::visit(pair_of, op);
}

}  // namespace tacit
