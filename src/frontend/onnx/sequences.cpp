#include "frontend/onnx/sequences.h"

#include "frontend/onnx/scope.h"
#include "ops/reduction.h"
#include "ops/selection.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const ObjectCall&;

constexpr int64_t kMaxListLength = 1 << 16;

Value flat(Value x) { return build::reshape(x, {x.count()}); }
Value number(Graph& graph, Size size) { return ops::scalar(graph, DType::I64, size); }
int rank_of(const Ragged& sequence) { return static_cast<int>(sequence.shapes.size(1).value()); }

/// How many elements each tensor has.
Value counts_of(const Ragged& sequence) { return ops::reduce(sequence.shapes, Op::Mul, {{1}}); }

Size offset_of(const Ragged& sequence, Size position) {
  if (position == sequence.shapes.size(0)) return sequence.elements.size(0);
  if (position == 0) return 0;
  return ops::size_from(ops::sum(ops::slice(counts_of(sequence), 0, {0, position}), {{0}}),
                        "offset");
}

Size entry(Value shapes, Size row, int axis) {
  return ops::size_from(ops::slice(ops::slice(shapes, 0, {row, 1}), 1, {axis, 1}), "size");
}

Value tensor_at(const Ragged& sequence, Size position) {
  Shape shape;
  for (int axis = 0; axis < rank_of(sequence); ++axis)
    shape.push_back(entry(sequence.shapes, position, axis));
  return build::reshape(
      ops::slice(sequence.elements, 0, {offset_of(sequence, position), product(shape)}), shape);
}

/// `part` takes the place of the tensors from `begin` up to `end`.
Ragged spliced(const Ragged& sequence, Size begin, Size end, const Ragged& part) {
  const auto splice = [](Value whole, Size from, Size to, Value middle) {
    return build::concat(
        {ops::slice(whole, 0, {0, from}), middle, ops::slice(whole, 0, {to, whole.size(0) - to})},
        0);
  };
  const Size first = offset_of(sequence, begin), last = offset_of(sequence, end);
  return {splice(sequence.elements, first, last, part.elements),
          splice(sequence.shapes, begin, end, part.shapes)};
}

Size length_of(const Object& sequence) {
  const auto* ragged = std::get_if<Ragged>(&sequence);
  return ragged != nullptr ? ragged->shapes.size(0) : Size(std::ssize(as_list(sequence)));
}

/// Wraps a negative position. `spare` is 1 if it may be the length itself.
Size position_in(C c, size_t input, int64_t spare) {
  const Size length = length_of(c[0]);
  const Size given =
      c.call.optional(input) ? ops::size_from(c.call[input], "position") : length - 1 + spare;
  c.call.graph.require(both(ge(given, -length), lt(given, length + spare)), "position ", given,
                       " is out of range for a sequence of length ", length);
  return c.call.graph.simplify(select(lt(given, 0), given + length, given));
}

/// A position that is known only at run time needs the ragged form, if the tensors allow it.
std::optional<Ragged> ragged_for(C c, Size position) {
  if (const auto* ragged = std::get_if<Ragged>(&c[0])) return *ragged;
  const Values list = as_list(c[0]);
  if (position.is_constant() || list.empty()) return std::nullopt;
  return as_ragged(c.call.graph, list, list[0].dtype(), list[0].rank());
}

Objects sequence_at(C c) {
  const Size position = position_in(c, 1, 0);
  const auto* list = std::get_if<Values>(&c[0]);
  const auto is_like_first = [&](Value x) {
    return x.shape() == list->front().shape() && x.dtype() == list->front().dtype();
  };
  if (list != nullptr && !position.is_constant() && std::ranges::all_of(*list, is_like_first)) {
    // Stacked, they keep their known shape.
    Values rows = *list;
    for (Value& row : rows) row = ops::unsqueeze(row, 0);
    return {build::reshape(ops::slice(build::concat(rows, 0), 0, {position, 1}),
                           list->front().shape())};
  }
  if (const std::optional<Ragged> ragged = ragged_for(c, position))
    return {tensor_at(*ragged, position)};
  return {as_list(c[0]).at(c.call.pin(position))};
}

/// Inserts `added`, or with none erases.
Objects edit(C c, const Values& added) {
  const int64_t inserts = std::ssize(added);
  const Size position = position_in(c, 1 + inserts, inserts);
  if (const std::optional<Ragged> ragged = ragged_for(c, position)) {
    if (const auto part =
            as_ragged(c.call.graph, added, ragged->elements.dtype(), rank_of(*ragged)))
      return {spliced(*ragged, position, position + 1 - inserts, *part)};
  }
  Values list = as_list(c[0]);
  const auto place = list.begin() + c.call.pin(position);
  added.empty() ? list.erase(place) : list.insert(place, added[0]);
  return {list};
}

/// Where each element of tensors that are joined along `axis` lies among their own elements.
Value places_in_parts(Value lengths, const Shape& whole, int axis) {
  Graph& graph = lengths.graph();
  const Size outer = product(part_of(whole, 0, axis)),
             inner = product(part_of(whole, axis + 1, whole.size()));
  const Value part = ops::slice(ops::repeated_positions(lengths), 0, {0, whole[axis]});
  const auto of_part = [&](Value each) {
    return ops::along_axis(build::gather(each, {part}, {0}), 1, 3);
  };
  const Value start = of_part(ops::cumulative(lengths, 0, Op::Add) - lengths);
  const Shape three = {outer, whole[axis], inner};
  const auto at = [&](int i) { return ops::positions(graph, three, i); };
  return (start * number(graph, outer) + at(0) * of_part(lengths) + at(1) - start) *
             number(graph, inner) +
         at(2);
}

Value join_ragged(const Ragged& sequence, int axis, bool is_new) {
  Graph& graph = sequence.shapes.graph();
  const Value shapes = sequence.shapes;
  graph.require(gt(shapes.size(0), 0), "cannot join a sequence of no tensors");
  Value differs = ops::logical_not(ops::equal(shapes, ops::slice(shapes, 0, {0, 1})));
  if (!is_new)
    differs = differs & ops::logical_not(ops::equal(ops::positions(graph, shapes.shape(), 1),
                                                    number(graph, axis)));
  graph.require(eq(ops::size_from(ops::sum(differs, {{0, 1}}), "differs"), 0),
                "the tensors to join differ in shape");
  const Value lengths = is_new ? Value() : flat(ops::slice(shapes, 1, {axis, 1}));
  Shape shape;
  for (int i = 0; i < rank_of(sequence); ++i)
    shape.push_back(!is_new && i == axis ? ops::size_from(ops::sum(lengths, {{0}}), "length")
                                         : entry(shapes, 0, i));
  if (is_new)
    return ops::move_axis(
        build::reshape(sequence.elements, ops::with_axis(shape, 0, shapes.size(0))), 0, axis);
  const Value whole = build::reshape(sequence.elements, shape);
  return axis == 0
             ? whole
             : build::reshape(build::gather(sequence.elements,
                                            {places_in_parts(lengths, whole.shape(), axis)}, {0}),
                              shape);
}

Objects concat_from_sequence(C c) {
  const bool is_new = c.call.integer("new_axis", 0) != 0;
  const auto axis = [&](int rank) {
    return normalize_axis(c.call.integer("axis"), rank + (is_new ? 1 : 0));
  };
  if (const auto* ragged = std::get_if<Ragged>(&c[0]))
    return {join_ragged(*ragged, axis(rank_of(*ragged)), is_new)};
  Values parts = as_list(c[0]);
  if (parts.empty()) throw CompileError("cannot join a sequence of no tensors");
  const int along = axis(parts[0].rank());
  for (Value& part : parts) part = is_new ? ops::unsqueeze(part, along) : part;
  return {build::concat(parts, along)};
}

Ragged split_ragged(Value x, int axis, Value lengths, bool keeps_axis) {
  Graph& graph = x.graph();
  const Shape each = keeps_axis ? x.shape() : ops::without_axis(x.shape(), axis),
              table = {lengths.size(0), std::ssize(each)};
  Value shapes = ops::broadcast_to(ops::size_vector(graph, each), table);
  if (keeps_axis)
    shapes = ops::where(ops::equal(ops::positions(graph, table, 1), number(graph, axis)),
                        ops::unsqueeze(lengths, 1), shapes);
  if (axis == 0 || !keeps_axis) return {flat(ops::move_axis(x, axis, 0)), shapes};
  const Value column = ops::unsqueeze(flat(x), 1);
  return {flat(build::scatter(column, flat(places_in_parts(lengths, x.shape(), axis)), column,
                              Op::Select)),
          shapes};
}

Objects split_to_sequence(C c) {
  Graph& graph = c.call.graph;
  const Value x = c.call[0], split = c.call.optional(1);
  const int axis = c.call.axis(0);
  const bool keeps_axis = split || c.call.integer("keepdims", 1) != 0;
  Value lengths = split ? build::convert(split, DType::I64) : split;
  if (!split || split.rank() == 0) {
    const Size each = split ? ops::size_from(split, "split") : 1;
    graph.require(gt(each, 0), "cannot split into parts of size ", each);
    lengths = build::iota(graph, {ceil_div(x.size(axis), graph.simplify(each))},
                          min(each, x.size(axis) - build::axis_variable(0) * each));
  }
  constexpr int64_t kMostParts = 1024;
  if (!lengths.count().is_constant() || lengths.count().value() > kMostParts) {
    const Size total = ops::size_from(ops::sum(lengths, {{0}}), "total");
    graph.require(eq(total, x.size(axis)), "the parts add up to ", total, ", not ", x.size(axis));
    return {split_ragged(x, axis, lengths, keeps_axis)};
  }
  Values parts;
  Size start = 0;
  for (int64_t i = 0; i < lengths.count().value(); ++i) {
    const Size length = ops::size_from(ops::slice(lengths, 0, {i, 1}), "length");
    const Value part = ops::slice(x, axis, {std::exchange(start, start + length), length});
    parts.push_back(keeps_axis ? part : build::reshape(part, ops::without_axis(x.shape(), axis)));
  }
  graph.require(eq(start, x.size(axis)), "the parts add up to ", start, ", not ", x.size(axis));
  return {parts};
}

Objects sequence_map(C c) {
  const size_t length = as_list(c[0]).size();
  std::vector<Objects> inputs(length, c.inputs);
  for (size_t k = 0; k < c.inputs.size(); ++k) {
    if (std::holds_alternative<Value>(c[k])) continue;
    const Values list = as_list(c[k]);
    if (list.size() != length)
      throw CompileError("its sequences have the lengths {} and {}", length, list.size());
    for (size_t i = 0; i < length; ++i) inputs[i][k] = list[i];
  }
  Objects results(c.body("body").outputs.size(), Values());
  for (const Objects& each : inputs) {
    const Objects outputs = c.scope.run_subgraph(c.call.graph, c.body("body"), each);
    for (size_t k = 0; k < outputs.size(); ++k)
      std::get<Values>(results[k]).push_back(as_tensor(outputs[k]));
  }
  return results;
}

Objects optional_element(C c) {
  if (c[0].index() == 0) throw CompileError("the optional has no value");
  return {c[0]};
}

}  // namespace

Value as_tensor(const Object& object) {
  if (const auto* tensor = std::get_if<Value>(&object)) return *tensor;
  throw CompileError("needs a tensor, but has {}", object.index() == 0 ? "nothing" : "a sequence");
}

Values as_list(const Object& object) {
  if (const auto* list = std::get_if<Values>(&object)) return *list;
  const auto* ragged = std::get_if<Ragged>(&object);
  if (ragged == nullptr)
    throw CompileError("needs a sequence, but has {}",
                       object.index() == 0 ? "nothing" : "a tensor");
  const int64_t length = ragged->shapes.graph().pin(ragged->shapes.size(0));
  if (length > kMaxListLength)
    throw CompileError("a sequence of {} tensors is too long to list; the limit is {}", length,
                       kMaxListLength);
  Values list;
  for (int64_t i = 0; i < length; ++i) list.push_back(tensor_at(*ragged, i));
  return list;
}

std::optional<Ragged> as_ragged(Graph& graph, const Values& tensors, DType dtype, int rank) {
  Values elements = {ops::broadcast_to(ops::scalar(graph, dtype, 0), {0})},
         shapes = {ops::broadcast_to(number(graph, 0), {0, rank})};
  for (const Value x : tensors) {
    if (x.dtype() != dtype || x.rank() != rank) return std::nullopt;
    elements.push_back(flat(x));
    shapes.push_back(ops::unsqueeze(ops::size_vector(graph, x.shape()), 0));
  }
  return Ragged{build::concat(elements, 0), build::concat(shapes, 0)};
}

Values parts_of(const Object& object) {
  if (const auto* tensor = std::get_if<Value>(&object)) return {*tensor};
  if (const auto* ragged = std::get_if<Ragged>(&object)) return {ragged->elements, ragged->shapes};
  return object.index() == 0 ? Values() : std::get<Values>(object);
}

Object with_parts(const Object& form, Values::const_iterator& next) {
  const auto first = std::exchange(next, next + std::ssize(parts_of(form)));
  if (std::holds_alternative<Value>(form)) return *first;
  if (std::holds_alternative<Ragged>(form)) return Ragged{first[0], first[1]};
  return form.index() == 0 ? form : Values(first, next);
}

ObjectTable sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Identity", [](C c) { return Objects{c[0]}; }},
      {"Optional", [](C c) { return Objects{c[0]}; }},
      {"OptionalGetElement", optional_element},
      {"OptionalHasElement",
       [](C c) {
         return Objects{ops::scalar(c.call.graph, DType::Bool, c[0].index() != 0 ? 1 : 0)};
       }},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct", [](C c) { return Objects{c.call.all()}; }},
      {"SequenceEmpty", [](C /*c*/) { return Objects{Values()}; }},
      {"SequenceErase", [](C c) { return edit(c, {}); }},
      {"SequenceInsert", [](C c) { return edit(c, {c.call[1]}); }},
      {"SequenceLength", [](C c) { return Objects{number(c.call.graph, length_of(c[0]))}; }},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace supple::onnx
