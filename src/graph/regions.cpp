#include "graph/regions.h"

#include <algorithm>

#include "base/error.h"
#include "graph/builder.h"

namespace supple::build {
namespace {

/// A region's size in the outer graph's symbols, which may have looser bounds.
std::optional<Size> seen_from(const Graph& outer, Size size) {
  SizeMap<Size> outward;
  for (const Size symbol : size.variables()) {
    const auto found = std::ranges::find(outer.symbols(), symbol.name(), &Size::name);
    if (found == outer.symbols().end()) return std::nullopt;
    outward[symbol] = *found;
  }
  return substitute(size, outward);
}

/// A size that is not given gets a new symbol.
Value result(Value control, int64_t position, DType dtype,
             const std::vector<std::optional<Size>>& known) {
  Graph& graph = control.graph();
  Sizes sizes, binds;
  for (const std::optional<Size>& size : known)
    sizes.push_back(size ? *size : binds.emplace_back(graph.new_symbol("size")));
  return graph.add({.op = Op::Result,
                    .operands = {control},
                    .attributes = {sizes, {position}, binds},
                    .dtype = dtype});
}

void expect_alike(Value a, Value b, std::string_view what) {
  if (a.dtype() == b.dtype() && a.rank() == b.rank()) return;
  throw CompileError("{} must agree in type and rank, but are {} and {}", what,
                     type_text(a.dtype(), a.shape()), type_text(b.dtype(), b.shape()));
}

}  // namespace

Values branch(Size condition, const std::shared_ptr<Graph>& then,
              const std::shared_ptr<Graph>& otherwise) {
  Graph& outer = *then->outer();
  if (then->outputs.size() != otherwise->outputs.size()) {
    throw CompileError("one branch has {} results, and the other {}", then->outputs.size(),
                       otherwise->outputs.size());
  }
  Values operands = then->imported();
  operands.insert(operands.end(), otherwise->imported().begin(), otherwise->imported().end());
  const Value control = outer.add({.op = Op::If,
                                   .operands = operands,
                                   .attributes = {{condition}},
                                   .regions = {then, otherwise}});
  Values results;
  for (int64_t i = 0; i < std::ssize(then->outputs); ++i) {
    const Value a = then->outputs[i].value, b = otherwise->outputs[i].value;
    expect_alike(a, b, "the branches' results");
    std::vector<std::optional<Size>> sizes(a.rank());
    for (int axis = 0; axis < a.rank(); ++axis) {
      for (const Value side : {a, b}) {
        const std::optional<Size> size = seen_from(outer, side.size(axis));
        if (size && then->proves(eq(a.size(axis), *size)) &&
            otherwise->proves(eq(b.size(axis), *size)))
          sizes[axis] = size;
      }
    }
    results.push_back(result(control, i, a.dtype(), sizes));
  }
  return results;
}

Loop::Loop(Graph& outer, Size trips)
    : outer_(outer), body_(outer.nested()), trips_(outer.simplify(trips)) {
  body_->counter = body_->new_symbol("trip");
}

Value Loop::carry(Value initial, const Axes& vary) {
  initial = outer_.import(initial);
  Shape shape = initial.shape();
  for (const int axis : vary) shape[axis] = body_->new_symbol("size");
  return body_->add_parameter(initial, shape);
}

Values Loop::finish(const Values& next, const Values& stacked, Size continues) {
  std::vector<std::vector<std::optional<Size>>> shapes;
  for (size_t i = 0; i < next.size(); ++i) {
    const Value carried = body_->inputs().at(i), value = body_->import(next[i]);
    expect_alike(carried, value, "a carried value and its successor");
    auto& sizes = shapes.emplace_back();
    for (const Size declared : Sizes(carried->attributes[attribute::kDeclared])) {
      const Size size = value.size(std::ssize(sizes));
      sizes.push_back(seen_from(outer_, declared));
      if (!sizes.back()) continue;
      body_->require(eq(size, declared), "a carried value of shape ", carried.shape(),
                     " cannot become ", value.shape());
    }
    body_->outputs.push_back({value, ""});
  }
  for (const Value value : stacked) {
    auto& sizes = shapes.emplace_back(1);
    if (continues == 1) sizes[0] = max(trips_, 0);
    for (const Size size : value.shape()) sizes.push_back(seen_from(outer_, size));
    body_->outputs.push_back({body_->import(value), ""});
  }
  const Value control =
      outer_.add({.op = Op::Loop,
                  .operands = body_->imported(),
                  .attributes = {{trips_}, {counter()}, {std::ssize(next)}, {continues}},
                  .regions = {body_}});
  Values results;
  for (int64_t i = 0; i < std::ssize(shapes); ++i)
    results.push_back(result(control, i, body_->outputs[i].value.dtype(), shapes[i]));
  return results;
}

}  // namespace supple::build
