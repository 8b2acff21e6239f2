#include "graph/builder.h"
#include "graph/rewrite.h"
#include "passes/passes.h"

namespace supple {
namespace {

/// Storing these would only make a module larger: kernels generate them as they go.
bool is_generated(Value value) {
  while (has(value->op, kView | kElementwise) && value->operands.size() == 1) {
    if (value.is(Op::Broadcast)) return true;
    if (!has(value->op, kView) && !value.is(Op::Convert)) return false;
    value = value.operand(0);
  }
  return value.is(Op::Iota);
}

/// A kernel reads a reshaped constant in place.
bool is_stored(Value value) {
  return (value.is(Op::Reshape) ? value.operand(0) : value).is(Op::Constant);
}

double bytes_of(Value constant) {
  auto bytes = static_cast<double>(byte_width(constant.dtype()));
  for (const Size size : constant.shape()) bytes *= static_cast<double>(size.value());
  return bytes;
}

/// Broadcasting lets a tiny model describe a constant that no memory holds. Packing and
/// transforming weights makes them only some times larger.
double most_bytes_to_store(const Values& nodes, const NodeMap<bool>& constant) {
  constexpr double kAlways = 0x1p28, kGrowth = 256;
  double largest = 0;
  for (const Value value : nodes) {
    if (constant[value] && value.is(Op::Constant)) largest = std::max(largest, bytes_of(value));
  }
  return std::max(kAlways, kGrowth * largest);
}

/// The constant values that something not constant reads.
Values values_to_fold(const Graph& graph, const Values& nodes, const NodeMap<bool>& constant) {
  const double most_bytes = most_bytes_to_store(nodes, constant);
  NodeMap<bool> needed(graph);
  for (const Output& output : graph.outputs) needed[output.value] = true;
  Values folded;
  for (size_t i = nodes.size(); i-- > 0;) {
    const Value value = nodes[i];
    if (constant[value] && !needed[value]) continue;
    if (constant[value] && !is_generated(value) && !is_stored(value) &&
        bytes_of(value) <= most_bytes) {
      folded.push_back(value);
    } else {
      for (const Value operand : value->operands) needed[operand] = true;
    }
  }
  std::ranges::reverse(folded);
  return folded;
}

}  // namespace

std::unique_ptr<Graph> fold_constants(const Graph& graph, const Evaluator& evaluate) {
  const Values nodes = graph.live_nodes();
  const NodeMap<bool> constant = constant_nodes(graph);
  NodeMap<Value> copies(graph);
  const std::unique_ptr<Graph> constants = Graph().successor();
  for (const Value value : nodes) {
    if (!constant[value]) continue;
    Values operands;
    for (const Value operand : value->operands) operands.push_back(copies[operand]);
    constants->set_location(*value);
    copies[value] = build::copy(*constants, *value, operands);
  }

  const Values folded = values_to_fold(graph, nodes, constant);
  NodeMap<std::shared_ptr<const Data>> results(graph);
  if (!folded.empty()) {
    for (const Value value : folded) constants->outputs.push_back({copies[value], ""});
    const std::vector<Bytes> bytes = evaluate(*constants);
    for (size_t i = 0; i < folded.size(); ++i)
      results[folded[i]] = std::make_shared<Data>(bytes[i]);
  }
  return rewrite(graph, [&](Graph& result, Value old, const Values& /*operands*/) {
    return results[old] ? build::constant(result, old.dtype(), old.shape(), results[old]) : Value();
  });
}

}  // namespace supple
