#pragma once

#include <cstdlib>
#include <exception>

#include "tests/engine/cuda_doubles/doubles.h"
#include "tests/support/catch.h"

namespace tacit::testing {

// A new pretended machine. By the end of its scope nothing may have misused it or been left on it.
struct StrictMachine {
  explicit StrictMachine(const doubles::Settings& settings = {}) { doubles::reset(settings); }
  ~StrictMachine() {
    if (std::uncaught_exceptions() > 0) return;
    const std::vector<std::string> misuses = doubles::record().misuses;
    CAPTURE(misuses);
    CHECK(misuses.empty());
    CHECK(doubles::live_objects() == 0);
  }
  StrictMachine(const StrictMachine&) = delete;
  StrictMachine& operator=(const StrictMachine&) = delete;
};

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) { setenv(name, value.c_str(), 1); }
  ~ScopedVariable() { unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
};

}  // namespace tacit::testing
