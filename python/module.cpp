// tacit._core: the C++ interface, for the package's own use.
#include "python/bindings.h"
#include "python/convert.h"

namespace {

namespace nb = nanobind;
using tacit::python::text_of;

template <class Error>
void translate(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(static_cast<PyObject*>(type), text_of(error.what()).ptr());
  }
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  nb::set_leak_warnings(false);
  PyObject* input_error =
      PyErr_NewExceptionWithDoc("tacit.InputError", "Bad settings or data.", PyExc_ValueError, nullptr);
  module.attr("InputError") = nb::handle(input_error);
  nb::register_exception_translator(translate<tacit::InputError>, input_error);
  PyObject* out_of_memory = PyErr_NewExceptionWithDoc("tacit.OutOfMemory", "The work was refused, as it would not fit.",
                                                      input_error, nullptr);
  module.attr("OutOfMemory") = nb::handle(out_of_memory);
  nb::register_exception_translator(translate<tacit::OutOfMemory>, out_of_memory);  // The later is tried first.

  module.def("version", tacit::version);
  tacit::python::bind_commands(module);
  tacit::python::bind_data(module);
  tacit::python::bind_kernels(module);
}
