// Whatever may take long runs without the GIL.
#pragma once

#include <unistd.h>

#include <exception>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "python/convert.h"

namespace tacit::python {

// While it exits, Python before 3.14 unwinds a daemon thread that asks for the GIL, which would abort the process from
// a destructor. Such a thread waits here for the end instead.
template <class Take>
auto take_gil(const Take& take) noexcept {
  try {
    return take();
  } catch (...) {
    while (true) pause();
  }
}

class GilReleased {
 public:
  GilReleased() = default;
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() {
    take_gil([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

class GilHeld {
 public:
  GilHeld() = default;
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() { PyGILState_Release(before_); }

 private:
  PyGILState_STATE before_ = take_gil([] { return PyGILState_Ensure(); });
};

// Lets one call at a time into the library, and the library call back. An exception in Python, such as Ctrl-C's, asks
// it to stop in good order, and is raised once it has.
class Gate {
 public:
  template <class Work>
  auto without_gil(const Work& work) {
    const GilReleased release;
    const std::lock_guard lock(mutex_);
    std::optional<decltype(work())> result;
    try {
      result = work();
    } catch (...) {
      if (!raised_) throw;
    }
    if (raised_) std::rethrow_exception(std::exchange(raised_, {}));
    return std::move(*result);
  }

  template <class Work>
  void with_gil(const Work& work) {
    const GilHeld acquire;
    try {
      work();
    } catch (const nb::python_error&) {
      if (!raised_) raised_ = std::current_exception();
    }
  }

  tacit::Context context() {
    const auto should_stop = [this] {
      with_gil([] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
      });
      return raised_ != nullptr;
    };
    return {.on_message = [this](const std::string& line) { with_gil([&] { log("info", line); }); },
            .on_warning = [this](const std::string& line) { with_gil([&] { log("warning", line); }); },
            .should_stop = should_stop};
  }

  static void log(const char* level, const std::string& line) {
    // A handler could not write the surrogates that stand for a file name's stray bytes.
    const nb::object text = nb::steal(PyUnicode_DecodeUTF8(line.data(), std::ssize(line), "backslashreplace"));
    nb::module_::import_("logging").attr("getLogger")("tacit").attr(level)("%s", text);
  }

 private:
  std::mutex mutex_;
  std::exception_ptr raised_;
};

}  // namespace tacit::python
