// The parts of tacit._core.
#pragma once

#include <nanobind/nanobind.h>

namespace tacit::python {

void bind_commands(nanobind::module_& module);
void bind_data(nanobind::module_& module);
void bind_kernels(nanobind::module_& module);

}  // namespace tacit::python
