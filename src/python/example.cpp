#include <cstring>

#include "driver/driver.h"
#include "python/bindings.h"
#include "python/exchange.h"

namespace nb = nanobind;

namespace supple::python {

std::vector<int64_t> run_on_example(const nb::object& example, const Graph& graph) {
  nb::list names;
  for (const Value input : graph.inputs()) names.append(to_str(input->name));
  const bool is_random =
      std::ranges::any_of(graph.live_nodes(), [](Value value) { return value.is(Op::Seed); });
  const nb::object given = example(names, is_random);
  BorrowedTensors inputs(names.size());
  std::vector<int64_t> values;
  try {
    for (const nb::handle input : nb::cast<nb::list>(given[0])) inputs.add(input);
    const runtime::RunOptions options{runtime::available_threads(), nb::cast<uint64_t>(given[1])};
    for (const runtime::Tensor& output : run_once(graph, inputs.views(), options))
      std::memcpy(&values.emplace_back(), output.bytes.data(), sizeof(int64_t));
  } catch (const InputError& error) {
    throw CompileError("the example fails before this point: {}", error.what());
  }
  return values;
}

}  // namespace supple::python
