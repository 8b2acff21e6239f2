#include <algorithm>
#include <ranges>

#include "graph/builder.h"
#include "graph/rewrite.h"
#include "passes/passes.h"

namespace supple {
namespace {

class Hoister {
 public:
  Hoister(Graph& outer, const Node& loop, Values operands)
      : outer_(outer),
        loop_(loop),
        body_(*loop.regions[0]),
        carried_(loop.integer(attribute::kCarried)),
        operands_(std::move(operands)),
        outside_(body_) {}

  Value run() {
    // The body may rely on such a check, and outside it nothing may.
    if (std::ranges::any_of(body_.checks(),
                            [&](const Check& check) { return is_outer(check.condition); }))
      return {};
    const Values nodes = body_.live_nodes();
    const NodeMap<bool> crosses = crossing(nodes);
    Node loop = loop_;
    loop.operands.clear();
    // Inputs keep the order of the nodes, so the carried ones stay first.
    std::shared_ptr<Graph> body = body_.successor();
    NodeMap<Value> inside(body_);
    for (const Value value : nodes) {
      body->set_location(*value);
      if (crosses[value]) {
        loop.operands.push_back(outside_[value]);
        const bool is_input = value.is(Op::Input);
        inside[value] =
            build::input(*body, "", value.dtype(),
                         is_input ? value->attributes[attribute::kDeclared] : value.shape());
      } else if (!value.is(Op::Input) &&
                 std::ranges::all_of(value->operands, [&](Value x) { return bool(inside[x]); })) {
        inside[value] = copy(*body, value, inside);
      }
    }
    for (const Output& output : body_.outputs) body->outputs.push_back({inside[output.value], ""});
    loop.regions = {body};
    return outer_.add(loop);
  }

 private:
  static Value copy(Graph& graph, Value value, const NodeMap<Value>& copies) {
    Values operands;
    for (const Value operand : value->operands) operands.push_back(copies[operand]);
    return build::copy(graph, *value, operands);
  }

  bool is_outer(Size size) const {
    return std::ranges::none_of(size.variables(),
                                [&](Size symbol) { return body_.is_own(symbol); });
  }

  /// Copies what is the same in every trip to the outer graph, and marks where the body reads it.
  NodeMap<bool> crossing(const Values& nodes) {
    const auto all_outer = [&](const Sizes& sizes) {
      return std::ranges::all_of(sizes, [&](Size size) { return is_outer(size); });
    };
    NodeMap<bool> invariant(body_), reads_input(body_), needed(body_), is_weights(body_),
        crosses(body_);
    for (int64_t i = 0; i < std::ssize(operands_); ++i) {
      const Value input = body_.inputs()[i];
      outside_[input] = operands_[i];
      reads_input[input] = true;
      (i < carried_ ? crosses : invariant)[input] = true;
    }
    for (const Value value : nodes) {
      if (has(value->op, kBindsSymbols) || !all_outer(value.shape()) ||
          !std::ranges::all_of(value->attributes, all_outer) ||
          !std::ranges::all_of(value->operands, [&](Value x) { return invariant[x]; }))
        continue;
      invariant[value] = true;
      reads_input[value] =
          std::ranges::any_of(value->operands, [&](Value x) { return reads_input[x]; });
      outside_[value] = copy(outer_, value, outside_);
    }
    for (const Output& output : body_.outputs) needed[output.value] = true;
    for (const Value value : std::views::reverse(nodes)) {
      // A view costs nothing in place, unless it is the packing of weights.
      crosses[value] |= needed[value] && invariant[value] && reads_input[value] &&
                        (!has(value->op, kView) || is_weights[value]);
      if (crosses[value] || !(needed[value] || has(value->op, kBindsSymbols))) continue;
      for (const Value operand : value->operands) needed[operand] = true;
      if (value.is(Op::PackedMatMul) || value.is(Op::PackedConv))
        is_weights[value.operand(1)] = true;
    }
    return crosses;
  }

  Graph& outer_;
  const Node& loop_;
  const Graph& body_;
  int64_t carried_;
  Values operands_;
  NodeMap<Value> outside_;
};

}  // namespace

std::unique_ptr<Graph> hoist_invariants(const Graph& graph) {
  return rewrite(graph, [](Graph& result, Value old, const Values& operands) {
    return old.is(Op::Loop) ? Hoister(result, *old, operands).run() : Value();
  });
}

}  // namespace supple
