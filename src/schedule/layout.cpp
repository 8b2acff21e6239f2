#include "schedule/layout.h"

#include <unordered_set>

#include "graph/rewrite.h"
#include "ops/shape.h"
#include "schedule/winograd.h"

namespace supple {
namespace {

using namespace attribute;
using build::inverse;
using build::permuted;

class ViewSinker {
 public:
  Value operator()(Graph& graph, Value old, const Values& operands) {
    Value result = sink(graph, *old, operands);
    if (!result) result = build::copy(graph, *old, operands);
    const Value computed =
        has(result->op, kView) && !old.is(result->op) ? result.operand(0) : result;
    if (has(computed->op, kContraction) ||
        (!computed.is(Op::Broadcast) && std::ranges::any_of(computed->operands, [&](Value x) {
          return follows_contraction(x);
        }))) {
      laid_out_.insert(computed->id);
    }
    return result;
  }

 private:
  /// The limit keeps a long run of views from costing quadratic time.
  bool follows_contraction(Value x, int depth = 16) const {
    return laid_out_.contains(x->id) || (depth > 0 && has(x->op, kView) && !x.is(Op::Broadcast) &&
                                         follows_contraction(x.operand(0), depth - 1));
  }

  Value sink(Graph& graph, const Node& node, const Values& operands) {
    for (const Value operand : operands) {
      if (operand.is(Op::Transpose) && follows_contraction(operand)) {
        return below_transpose(graph, node, operands, operand->axes(kPermutation));
      }
      if (operand.is(Op::Reshape) && has(node.op, kElementwise) &&
          is_epilogue(operand.operand(0)) && operand.rank() > 0 &&
          operand.size(-1) == operand.operand(0).size(-1)) {
        Values reshaped;
        for (const Value each : operands)
          reshaped.push_back(build::reshape(each, operand.operand(0).shape()));
        return build::reshape(build::copy(graph, node, reshaped), node.shape);
      }
    }
    return {};
  }

  static bool is_epilogue(Value x, int depth = 4) {
    return x.is(Op::MatMul) || x.is(Op::Conv) ||
           (depth > 0 && has(x->op, kElementwise) &&
            std::ranges::any_of(x->operands,
                                [&](Value operand) { return is_epilogue(operand, depth - 1); }));
  }

  /// Computes `node` on its operands as they were before the transpose by `order`.
  static Value below_transpose(Graph& graph, Node node, Values operands, const Axes& order) {
    const Axes back = inverse(order);
    if (node.op == Op::Reduce)
      return reduce_below_transpose(node, build::transpose(operands[0], back), order);
    if (node.op == Op::Concat) {
      // A key-value cache comes in and goes out in one layout, and its rows are whole in both.
      if (order.back() == std::ssize(order) - 1 &&
          std::ranges::any_of(operands, [](Value x) { return x.is(Op::Input); }))
        return {};
      node.attributes[kAxis] = {order[node.integer(kAxis)]};
    } else if (node.op == Op::Slice || node.op == Op::Pad || node.op == Op::Window) {
      for (size_t slot = 0; slot < node.attributes.size(); ++slot) {
        const std::string_view name = info(node.op).attributes[slot];
        if (!name.empty() && name != "with")
          node.attributes[slot] = permuted(node.attributes[slot], back);
      }
    } else if (!has(node.op, kElementwise)) {
      return {};
    }
    node.shape = permuted(node.shape, back);
    for (Value& operand : operands) {
      if (operand.rank() > 0) operand = build::transpose(operand, back);
    }
    return build::transpose(build::copy(graph, node, operands), order);
  }

  static Value reduce_below_transpose(const Node& node, Value x, const Axes& order) {
    Axes axes = permuted(order, node.axes(kAxes)), kept;
    std::ranges::sort(axes);
    for (const int axis : order) {
      const auto at = std::ranges::lower_bound(axes, axis);
      if (at == axes.end() || *at != axis)
        kept.push_back(axis - static_cast<int>(at - axes.begin()));
    }
    return build::transpose(build::reduce(x, node.combiner(), axes), kept);
  }

  std::unordered_set<int> laid_out_;
};

/// [batch..., k, n] -> [batch..., panel, k, lanes]
Value cut_into_panels(Value matrix, const Target& target) {
  const Size columns = matrix.size(-1);
  const int vectors =
      columns.is_constant() ? target.tile_vectors(columns.value()) : target.wide_tile_vectors();
  const Size width = int64_t{vectors} * target.lanes, panels = ceil_div(columns, width);
  Sizes after(matrix.rank());
  after.back() = panels * width - columns;
  Shape shape = ops::with_axis(matrix.shape(), matrix.rank() - 1, panels);
  shape.back() = width;
  const Value padded = build::pad(matrix, ops::like(matrix, 0), Sizes(matrix.rank()), after);
  return ops::swap_axes(build::reshape(padded, shape), -2, -3);
}

Value pack_conv(Graph& graph, Node conv, Value x, Value weights, const Target& target) {
  const Size depth = weights.size(-2), channels = weights.size(-1),
             groups = floor_div(x.size(-1), depth);
  if (is_depthwise(x, weights)) return {};
  if (depth.value() < kFewChannels) x = pad_input(x, conv);
  const Sizes window(weights.shape().begin(), weights.shape().end() - 2);
  const Value grouped =
      build::reshape(weights, {product(window) * depth, groups, floor_div(channels, groups)});
  const bool has_winograd_form = winograd::suits(conv);
  conv.op = Op::PackedConv;
  conv.operands = {x, cut_into_panels(ops::swap_axes(grouped, 0, 1), target)};
  if (has_winograd_form) {
    conv.operands.push_back(
        ops::swap_axes(cut_into_panels(winograd::transform_weights(weights), target), 0, 1));
  }
  conv.attributes.push_back(window);
  conv.attributes.push_back({channels});
  return graph.add(conv);
}

}  // namespace

bool is_depthwise(Value x, Value weights) {
  return weights.size(-2) == 1 && weights.size(-1) == x.size(-1) && x.size(-1) != 1;
}

Value pad_input(Value x, Node& conv) {
  Sizes before = ops::with_axis(conv.attributes[kBefore], 0, 0),
        after = ops::with_axis(conv.attributes[kAfter], 0, 0);
  before.emplace_back(0);
  after.emplace_back(0);
  conv.attributes[kBefore] = conv.attributes[kAfter] = Sizes(x.rank() - 2);
  const Axes order =
      x.is(Op::Transpose) ? x->axes(kPermutation) : build::identity_permutation(x.rank());
  const Axes back = inverse(order);
  const Value padded = build::pad(build::transpose(x, back), ops::like(x, 0),
                                  permuted(before, back), permuted(after, back));
  return build::transpose(padded, order);
}

std::unique_ptr<Graph> sink_views(const Graph& graph) { return rewrite(graph, ViewSinker()); }

std::unique_ptr<Graph> pack_weights(const Graph& graph, const Target& target) {
  const NodeMap<bool> constant = constant_nodes(graph);
  return rewrite(graph, [&](Graph& result, Value old, const Values& x) -> Value {
    if (!old.is(Op::Conv) && !old.is(Op::MatMul)) return {};
    // A product of constants is folded, and so runs on this machine whatever the target is.
    const Target& runs_on = constant[old] ? find_target("cpu") : target;
    if (old.is(Op::Conv)) return pack_conv(result, *old, x[0], x[1], runs_on);
    return result.add({.op = Op::PackedMatMul,
                       .operands = {x[0], cut_into_panels(x[1], runs_on)},
                       .attributes = {{old.size(-1)}}});
  });
}

}  // namespace supple
