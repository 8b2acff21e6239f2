#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "driver/driver.h"
#include "frontend/aten/dispatch.h"
#include "frontend/onnx/import.h"
#include "python/bindings.h"
#include "python/exchange.h"

namespace nb = nanobind;

namespace {

using namespace supple;

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const char* name, const Error& error) {
    PyErr_SetObject(nb::module_::import_("supple.errors").attr(name).ptr(),
                    python::to_str(error.what()).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const CompileError& error) {
    raise("CompileError", error);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

}  // namespace

NB_MODULE(_core, scope) {
  // Modules that a program still holds at exit are no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_in_python);
  scope.attr("version") = SUPPLE_VERSION;
  scope.def("compilation_count", compilation_count);
  scope.def("aten_operators", aten::supported_operators);
  scope.def("onnx_operators", onnx::supported_operators);
  scope.def("is_supported", aten::is_supported);
  scope.def("is_tensor", python::is_tensor, nb::arg().none());
  scope.def("has_gpu", runtime::has_gpu);
  python::bind_onnx(scope);
  python::bind_recorder(scope);
  python::bind_module(scope);
}
