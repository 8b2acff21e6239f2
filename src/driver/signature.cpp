#include <fmt/ranges.h>

#include <ranges>

#include "driver/plan.h"

namespace supple {

std::string signature_of(const Graph& graph) {
  std::vector<std::string> inputs, outputs;
  for (const Value input :
       graph.inputs() | std::views::take(std::ssize(graph.inputs()) - graph.state_inputs))
    inputs.push_back(input->name + ": " + type_text(input.dtype(), input.shape()));
  for (const Output& output : graph.outputs) {
    if (output.updates_input < 0)
      outputs.push_back(type_text(output.value.dtype(), output.value.shape()));
  }
  std::vector<std::string> pins;
  for (const Check& check : graph.checks()) {
    const Size condition = check.condition;
    if (check.kind == Check::Kind::Assumption && condition.is(SizeOp::IsZero) &&
        condition.variables().size() == 1 &&
        graph.simplify(condition.variables()[0]).is_constant()) {
      const Size symbol = condition.variables()[0];
      pins.push_back(fmt::format("{} is pinned to {} by {}", symbol.name(),
                                 to_string(graph.simplify(symbol)), check.location));
    }
  }
  return fmt::format(
      "({}) -> {}{}{}", fmt::join(inputs, ", "),
      outputs.size() == 1 ? outputs[0] : fmt::format("({})", fmt::join(outputs, ", ")),
      pins.empty() ? "" : "  # ", fmt::join(pins, "; "));
}

}  // namespace supple
