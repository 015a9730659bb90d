#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace tacit {

// The value of the first of these environment variables that is set and not empty, or else `fallback`.
inline std::string first_variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

}  // namespace tacit
