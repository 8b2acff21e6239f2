#include "schedule/schedule.h"

#include <algorithm>
#include "schedule/fusion.h"
#include "schedule/lowering.h"

namespace supple {

namespace {

/// A reshape may give an output sizes that are unknown while its elements are computed.
bool binds_any(std::span<const Step> steps, const Shape& shape) {
  for (const Step& step : steps) {
    for (const Size bound : step.node ? symbols_bound_by(*step.node) : Sizes()) {
      for (const Size size : shape) {
        if (std::ranges::count(size.variables(), bound.name(), &Size::name) > 0) return true;
      }
    }
  }
  return false;
}

}  // namespace

std::vector<Step> schedule(const Graph& graph) {
  const Values nodes = graph.live_nodes();
  Values required;
  for (const Output& output : graph.outputs) required.push_back(storage_of(output.value));
  for (const Value value : nodes) {
    if (!has(value->op, kBindsSymbols) || value.is(Op::Result)) continue;
    for (const Value operand : value->operands) required.push_back(storage_of(operand));
  }
  Fusion fusion = fuse(graph, required);

  std::vector<Step> steps;
  NodeMap<size_t> step_of(graph);
  for (const Value value : nodes) {
    if (has(value->op, kBindsSymbols) && !value.is(Op::Input)) {
      steps.push_back({.kernel = nullptr, .node = value});
      for (const auto& region : value->regions) steps.back().regions.push_back(schedule(*region));
    }
    if (!fusion.kernel_of[value]) continue;
    lower(*fusion.kernel_of[value], fusion.stored);
    step_of[value] = steps.size() + 1;
    steps.push_back({std::move(fusion.kernel_of[value])});
  }
  // Each output is the caller's own, so an input, a constant or a repeat is copied.
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    const Value value = storage_of(graph.outputs[i].value);
    if (step_of[value] > 0 && steps[step_of[value] - 1].output < 0 &&
        !binds_any(std::span(steps).subspan(step_of[value]), graph.outputs[i].value.shape())) {
      steps[step_of[value] - 1].output = i;
    } else {
      steps.push_back({.kernel = map_kernel(value), .output = i});
      lower(*steps.back().kernel, fusion.stored, /*copies=*/true);
    }
  }
  return steps;
}

std::vector<const Kernel*> kernels_of(const std::vector<Step>& steps) {
  std::vector<const Kernel*> kernels;
  for (const Step& step : steps) {
    if (step.kernel) kernels.push_back(step.kernel.get());
    for (const std::vector<Step>& region : step.regions)
      std::ranges::copy(kernels_of(region), std::back_inserter(kernels));
  }
  return kernels;
}

}  // namespace supple
