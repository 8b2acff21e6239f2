#include <algorithm>
#include <utility>

#include "graph/regions.h"
#include "recorder/recorder.h"

namespace supple {
namespace {

using aten::Argument;
using aten::Number;
using aten::Tensor;

/// Python numbers pass through a region as scalars.
Argument like(const Argument& model, Value value) {
  const auto* number = model.find<Number>();
  if (number == nullptr) return value;
  if (number->kind == Number::Kind::Real)
    return Number{number->kind, ops::real_from(value, "item").bits()};
  const Size size = ops::size_from(value, "item");
  return Number{number->kind, number->kind == Number::Kind::Bool ? ne(size, 0) : size};
}

Size truth_of(Value predicate) {
  predicate.graph().require(eq(predicate.count(), 1),
                            "a condition must be one value, but has the shape ", predicate.shape());
  return ne(ops::size_from(build::convert(predicate, DType::Bool), "condition"), 0);
}

}  // namespace

Argument Recorder::imported(const Argument& argument) {
  if (const auto* list = argument.find<List>()) {
    List items;
    for (const Argument& item : *list) items.push_back(imported(item));
    return items;
  }
  if (const auto* z = argument.find<aten::Complex>())
    return aten::Complex{imported(z->pairs).as<Tensor>()};
  const auto* tensor = argument.find<Tensor>();
  if (tensor == nullptr || &tensor->graph() == current_) return argument;
  const Value value = value_of(argument);
  return read_only_.emplace_back(value, Tensor(value, tensor->memory_order())).second;
}

void Recorder::record_in(Graph& region, const std::string& line,
                         const std::function<void()>& record) {
  const std::unique_ptr<Graph, std::function<void(Graph*)>> restore(
      std::exchange(current_, &region), [this](Graph* outer) { current_ = outer; });
  record();
  for (const auto& [value, tensor] : read_only_) {
    if (&value.graph() == &region && tensor.read() != value)
      throw CompileError(
          "{}: a branch or a loop writes to a tensor from outside it; clone it first", line);
  }
}

Recorder::List Recorder::cond(const Argument& predicate, const std::function<List()>& then,
                              const std::function<List()>& otherwise, const std::string& line) {
  const std::string place = "cond at " + line;
  const Size holds = at(place, [&] { return truth_of(value_of(predicate)); });
  if (const std::optional<bool> known = decide(holds)) return *known ? then() : otherwise();
  List results;
  const auto side = [&](Size condition, const std::function<List()>& record) {
    const std::shared_ptr<Graph> region = current_->nested();
    regions_.push_back(region);
    region->require(condition, "this branch is taken");
    record_in(*region, line, [&] {
      results = record();
      for (const Argument& result : results) region->outputs.push_back({value_of(result), ""});
    });
    return region;
  };
  const std::shared_ptr<Graph> first = side(holds, then), second = side(negate(holds), otherwise);
  at(place, [&] {
    const Values values = build::branch(holds, first, second);
    for (size_t i = 0; i < values.size(); ++i) results[i] = like(results[i], values[i]);
  });
  return results;
}

Recorder::List Recorder::while_loop(const List& initial,
                                    const std::function<Argument(const List&)>& condition,
                                    const std::function<List(const List&)>& body,
                                    const std::string& line) {
  const std::string place = "while_loop at " + line;
  const auto goes_on = [&](const List& carried) {
    const Argument predicate = condition(carried);
    return at(place, [&] { return truth_of(value_of(predicate)); });
  };
  const Size starts = goes_on(initial);
  Values values;
  for (const Argument& each : initial) values.push_back(value_of(each));
  const auto loop = std::make_shared<build::Loop>(*current_, select(starts, INT64_MAX / 2, 0));
  regions_.push_back(loop);
  for (Value& value : values) value = loop->carry(value);
  Size continues;
  record_in(loop->body(), line, [&] {
    List carried;
    for (size_t i = 0; i < initial.size(); ++i) {
      carried.push_back(like(initial[i], values[i]));
      if (const auto* tensor = carried[i].find<Tensor>())
        read_only_.emplace_back(values[i], *tensor);
    }
    const List next = body(carried);
    if (next.size() != initial.size())
      throw CompileError("{}: the body takes {} values, but returns {}", place, initial.size(),
                         next.size());
    for (size_t i = 0; i < next.size(); ++i) values[i] = value_of(next[i]);
    continues = goes_on(next);
  });
  return at(place, [&] {
    values = loop->finish(values, {}, continues);
    List results;
    for (size_t i = 0; i < values.size(); ++i) results.push_back(like(initial[i], values[i]));
    return results;
  });
}

}  // namespace supple
