#include "ops/einsum.h"

#include <cctype>

#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

/// One character for each axis. Those of an ellipsis count down to 0, so that they align.
using Labels = std::string;

struct Factor {
  Value value;
  Labels labels;
};

bool contains(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels parse(std::string_view term, int64_t unnamed) {
  Labels labels;
  for (bool has_ellipsis = false; !term.empty();) {
    if (term.starts_with("...") && !std::exchange(has_ellipsis, true)) {
      for (int64_t i = unnamed; i-- > 0;) labels += static_cast<char>(i);
      term.remove_prefix(3);
      continue;
    }
    if (std::isalpha(static_cast<unsigned char>(term[0])) == 0)
      throw CompileError("the equation cannot have '{}' where it does", term[0]);
    labels += term[0];
    term.remove_prefix(1);
  }
  return labels;
}

/// A label that repeats takes a diagonal.
Factor without_repeats(Factor x) {
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    const char label = x.labels[axis];
    const auto twin = static_cast<int>(x.labels.rfind(label));
    if (twin == axis) continue;
    Graph& graph = x.value.graph();
    graph.require(eq(x.value.size(axis), x.value.size(twin)),
                  "a subscript repeats on dimensions of ", x.value.shape(), " that differ");
    const Value at = positions(graph, {x.value.size(axis)}, 0);
    return without_repeats({build::gather(x.value, {at, at}, {axis, twin}),
                            label + x.labels.erase(twin, 1).erase(axis, 1)});
  }
  return x;
}

/// Puts the axes in the order of `wanted`, and sums over those that it lacks.
Value arrange(const Factor& x, const Labels& wanted) {
  Axes order;
  for (const char label : wanted) order.push_back(static_cast<int>(x.labels.find(label)));
  Over summed;
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    if (contains(wanted, x.labels[axis])) continue;
    summed.axes.push_back(static_cast<int>(order.size()));
    order.push_back(axis);
  }
  return sum(build::transpose(x.value, order), summed);
}

Factor multiply(const Factor& a, const Factor& b, const Labels& needed) {
  Labels batch, inner, rows, columns;
  for (const char label : a.labels) {
    if (contains(b.labels, label)) {
      (contains(needed, label) ? batch : inner) += label;
    } else if (contains(needed, label)) {
      rows += label;
    }
  }
  for (const char label : b.labels) {
    if (!contains(a.labels, label) && contains(needed, label)) columns += label;
  }
  Value left = arrange(a, batch + rows + inner), right = arrange(b, batch + inner + columns);
  const size_t first = batch.size(), after_rows = first + rows.size(),
               after_inner = first + inner.size();
  const auto joined = [](std::initializer_list<Shape> parts) {
    Shape all;
    for (const Shape& part : parts) all.insert(all.end(), part.begin(), part.end());
    return all;
  };
  Graph& graph = left.graph();
  const Shape n =
      broadcast_shapes(graph, part_of(left.shape(), 0, first), part_of(right.shape(), 0, first));
  const Shape k = broadcast_shapes(graph, part_of(left.shape(), after_rows, left.rank()),
                                   part_of(right.shape(), first, after_inner));
  const Shape i = part_of(left.shape(), first, after_rows),
              j = part_of(right.shape(), after_inner, right.rank());
  left = broadcast_to(left, joined({n, i, k}));
  right = broadcast_to(right, joined({n, k, j}));
  Value result;
  if (inner.empty()) {
    result = build::reshape(left, joined({n, i, Shape(j.size(), 1)})) *
             build::reshape(right, joined({n, Shape(i.size(), 1), j}));
  } else if (rows.empty() && columns.empty()) {
    result = arrange({left * right, batch + inner}, batch);
  } else {
    result = matmul(build::reshape(left, joined({n, {product(i), product(k)}})),
                    build::reshape(right, joined({n, {product(k), product(j)}})));
  }
  return {build::reshape(result, joined({n, i, j})), batch + rows + columns};
}

}  // namespace

Value einsum(std::string_view equation, const Values& operands, const std::vector<int64_t>& path) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view terms = std::string_view(text).substr(0, arrow);
  if (std::ranges::count(terms, ',') + 1 != std::ssize(operands))
    throw CompileError("the equation '{}' is not for {} operands", equation, operands.size());

  std::vector<Factor> factors;
  Labels all;
  int64_t most_unnamed = 0;
  for (const Value operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const int64_t unnamed = operand.rank() - std::ssize(parse(term, 0));
    const Labels labels = parse(term, unnamed);
    if (std::ssize(labels) != operand.rank())
      throw CompileError("'{}' does not fit a tensor of rank {}", term, operand.rank());
    most_unnamed = std::max(most_unnamed, unnamed);
    all += labels;
    factors.push_back(without_repeats({operand, labels}));
  }

  Labels output = parse(arrow == Labels::npos ? "..." : text.substr(arrow + 2), most_unnamed);
  for (char label = 'A'; arrow == Labels::npos && label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  for (const char label : output) {
    if (!contains(all, label) || std::ranges::count(output, label) > 1)
      throw CompileError("the result of '{}' cannot have the subscript {}", equation, label);
  }

  for (size_t step = 0; factors.size() > 1; step += 2) {
    const bool is_planned = step + 1 < path.size();
    const int64_t i = is_planned ? std::min(path[step], path[step + 1]) : 0,
                  j = is_planned ? std::max(path[step], path[step + 1]) : 1;
    if (i < 0 || i == j || j >= std::ssize(factors))
      throw CompileError("{} is not an order in which to multiply", path);
    const Factor a = factors[i], b = factors[j];
    factors.erase(factors.begin() + j);
    factors.erase(factors.begin() + i);
    Labels needed = output;
    for (const Factor& later : factors) needed += later.labels;
    factors.insert(is_planned ? factors.end() : factors.begin(), multiply(a, b, needed));
  }
  return arrange(factors[0], output);
}

}  // namespace supple::ops
