#include "schedule/schedule.h"

#include "schedule/fusion.h"
#include "schedule/lowering.h"

namespace supple {

std::vector<Step> schedule(const Graph& graph) {
  const Values nodes = graph.live_nodes();
  Values required;
  for (const Output& output : graph.outputs) required.push_back(storage_of(output.value));
  for (const Value value : nodes) {
    if (value.is(Op::ReadSize)) required.push_back(storage_of(value.operand(0)));
  }
  Fusion fusion = fuse(graph, required);

  std::vector<Step> steps;
  NodeMap<size_t> step_of(graph);
  for (const Value value : nodes) {
    if (value.is(Op::ReadSize)) steps.push_back({.kernel = nullptr, .read_size = value});
    if (!fusion.kernel_of[value]) continue;
    lower(*fusion.kernel_of[value], fusion.stored);
    step_of[value] = steps.size() + 1;
    steps.push_back({std::move(fusion.kernel_of[value])});
  }
  // Each output is the caller's own, so an input, a constant or a repeat is copied.
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    const Value value = storage_of(graph.outputs[i].value);
    if (step_of[value] > 0 && steps[step_of[value] - 1].output < 0) {
      steps[step_of[value] - 1].output = i;
    } else {
      steps.push_back({.kernel = map_kernel(value), .output = i});
      lower(*steps.back().kernel, fusion.stored, /*copies=*/true);
    }
  }
  return steps;
}

}  // namespace supple
