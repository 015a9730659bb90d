// A user's method, in the form that the built-in ones have.
#pragma once

#include "methods/method.h"
#include "tacit/method.h"

namespace tacit::v2 {

// Throws std::invalid_argument for a method that is not whole.
tacit::Method whole_method(const Method& method);

}  // namespace tacit::v2
