#pragma once

#include <nanobind/nanobind.h>
#include "graph/graph.h"

namespace supple::python {

void bind_module(nanobind::module_& scope);
void bind_recorder(nanobind::module_& scope);

void bind_onnx(nanobind::module_& scope);

/// `example` takes the graph's input names and whether it is random, and gives inputs and a seed.
std::vector<int64_t> run_on_example(const nanobind::object& example, const Graph& graph);

}  // namespace supple::python
