#pragma once

#include <nanobind/nanobind.h>

namespace supple::python {

void bind_module(nanobind::module_& scope);
void bind_recorder(nanobind::module_& scope);

}  // namespace supple::python
