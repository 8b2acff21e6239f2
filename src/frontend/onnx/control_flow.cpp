#include <set>

#include "frontend/onnx/import.h"
#include "frontend/onnx/scope.h"
#include "graph/regions.h"
#include "ops/shape.h"

/// A branch or a loop becomes a region if its values keep their form: type, rank, and presence.
/// Otherwise the way that it goes is assumed, and it is spelled out.
namespace supple::onnx {
namespace {

using C = const ObjectCall&;

constexpr int64_t kEndless = INT64_MAX / 2, kMostUnrolled = 4096;

Size truth_of(const Object& object) {
  return ne(ops::size_from(build::convert(as_tensor(object), DType::Bool), "condition"), 0);
}

Values flattened(const Objects& objects) {
  Values all;
  for (const Object& object : objects) std::ranges::copy(parts_of(object), std::back_inserter(all));
  return all;
}

Objects unflattened(const Objects& forms, Values::const_iterator next) {
  Objects objects;
  for (const Object& form : forms) objects.push_back(with_parts(form, next));
  return objects;
}

bool have_one_form(const Object& a, const Object& b) {
  return a.index() == b.index() &&
         std::ranges::equal(parts_of(a), parts_of(b), [](Value x, Value y) {
           return x.dtype() == y.dtype() && x.rank() == y.rank();
         });
}

/// Makes sequences ragged where that gives the two one form. Returns whether they then have one.
bool unify(Graph& graph_of_a, Object& a, Graph& graph_of_b, Object& b) {
  if (have_one_form(a, b)) return true;
  std::optional<std::pair<DType, int>> type;
  for (const Object* side : {&a, &b}) {
    if (const auto* list = std::get_if<Values>(side); list != nullptr && !list->empty())
      type = {list->front().dtype(), list->front().rank()};
    if (const auto* ragged = std::get_if<Ragged>(side))
      type = {ragged->elements.dtype(), static_cast<int>(ragged->shapes.size(1).value())};
  }
  for (const auto& [graph, side] : {std::pair(&graph_of_a, &a), std::pair(&graph_of_b, &b)}) {
    const auto* list = std::get_if<Values>(side);
    if (list == nullptr || !type) continue;
    if (const std::optional<Ragged> ragged = as_ragged(*graph, *list, type->first, type->second))
      *side = *ragged;
  }
  const auto* x = std::get_if<Ragged>(&a);
  return have_one_form(a, b) &&
         (x == nullptr || x->shapes.size(1) == std::get<Ragged>(b).shapes.size(1));
}

/// With no example, a question about the inputs' sizes gets the answer for middling ones.
bool assume_one_way(C c, Size condition, std::optional<bool> likely = {}) {
  Graph& graph = c.call.graph;
  const auto is_input_size = [](Size symbol) { return symbol.bounds().low >= 0; };
  if (!likely && std::ranges::all_of(condition.variables(), is_input_size))
    likely = typical_value(condition) != 0;
  const std::optional<int64_t> seen =
      c.scope.context.has_example || !likely ? graph.observed_value(condition) : std::nullopt;
  if (!seen && !likely)
    throw CompileError("its results differ in type or rank, according to a value of a loop");
  const bool holds = seen ? *seen != 0 : *likely;
  graph.assume(holds ? condition : negate(condition),
               "the model takes another branch, whose results have another type or rank");
  return holds;
}

struct Side {
  std::shared_ptr<Graph> region;
  Objects results;
  bool is_valid = false;
};

Objects branch(C c) {
  Graph& graph = c.call.graph;
  const Size condition = graph.simplify(truth_of(c[0]));
  const auto body = [&](bool holds) -> const Body& {
    return c.body(holds ? "then_branch" : "else_branch");
  };
  if (const std::optional<bool> known = graph.facts().decide(condition))
    return c.scope.run_subgraph(graph, body(*known), {});
  const auto attempt = [&](bool holds) {
    Side side{graph.nested(), {}};
    side.region->require(holds ? condition : negate(condition), "this branch is taken");
    try {
      side.results = c.scope.run_subgraph(*side.region, body(holds), {});
      side.is_valid = true;
    } catch (const NeedsExample&) {
      throw;
    } catch (const CompileError&) {  // NOLINT(bugprone-empty-catch)
      // Exporters write branches that can never run. If this one must, it fails again below.
    }
    return side;
  };
  Side then = attempt(true), otherwise = attempt(false);
  bool agree =
      then.is_valid && otherwise.is_valid && then.results.size() == otherwise.results.size();
  for (size_t i = 0; agree && i < then.results.size(); ++i)
    agree = unify(*then.region, then.results[i], *otherwise.region, otherwise.results[i]);
  if (!agree) {
    const bool one_fails = !then.is_valid || !otherwise.is_valid;
    const bool holds =
        assume_one_way(c, condition, one_fails ? std::optional(then.is_valid) : std::nullopt);
    return c.scope.run_subgraph(graph, body(holds), {});
  }
  for (const Side& side : {then, otherwise}) {
    for (const Value value : flattened(side.results)) side.region->outputs.push_back({value, ""});
  }
  return unflattened(then.results, build::branch(condition, then.region, otherwise.region).begin());
}

/// What one trip of a loop gives.
struct Trip {
  Objects carried;
  Values stacked;
  Size continues = 1;
};
using Step = std::function<Trip(Graph& graph, Size number, const Objects& carried)>;

Trip split_results(Objects results, size_t carried) {
  if (results.size() < carried)
    throw CompileError("its body gives {} values, but {} are carried", results.size(), carried);
  Trip trip;
  for (size_t i = carried; i < results.size(); ++i) trip.stacked.push_back(as_tensor(results[i]));
  results.resize(carried);
  trip.carried = std::move(results);
  return trip;
}

/// Tries again until it knows which sizes change. Gives nothing if a form does.
std::optional<Objects> loop_as_region(Graph& graph, Size trips, Objects initial, const Step& step) {
  std::vector<std::set<int>> varying;
  while (true) {
    build::Loop loop(graph, trips);
    loop.body().require(lt(loop.counter(), trips), "the trip is in range");
    Values carried = flattened(initial);
    varying.resize(carried.size());
    for (size_t i = 0; i < carried.size(); ++i)
      carried[i] = loop.carry(carried[i], {varying[i].begin(), varying[i].end()});
    Trip trip = step(loop.body(), loop.counter(), unflattened(initial, carried.begin()));
    const Objects before = initial;
    for (size_t i = 0; i < initial.size(); ++i) {
      if (!unify(graph, initial[i], loop.body(), trip.carried[i])) return std::nullopt;
    }
    if (initial != before) {
      varying.clear();
      continue;
    }
    const Values next = flattened(trip.carried);
    bool is_settled = true;
    for (size_t i = 0; i < next.size(); ++i) {
      for (int axis = 0; axis < next[i].rank(); ++axis) {
        // The declared size, since the body may have learned more of it than holds outside.
        const Size declared = carried[i]->attributes[attribute::kDeclared][axis];
        if (!loop.body().proves(eq(next[i].size(axis), declared)))
          is_settled &= !varying[i].insert(axis).second;
      }
    }
    if (!is_settled) continue;
    const Values results = loop.finish(next, trip.stacked, trip.continues);
    Objects objects = unflattened(initial, results.begin());
    objects.insert(objects.end(), results.begin() + std::ssize(next), results.end());
    return objects;
  }
}

Objects loop_unrolled(Graph& graph, Size trips, Objects carried, const Step& step) {
  std::vector<Values> stacks;
  Size continues = 1;
  for (int64_t number = 0; graph.pin(both(continues, lt(number, trips))) != 0; ++number) {
    if (number == kMostUnrolled)
      throw CompileError("its values change in type or rank, for more than {} trips",
                         kMostUnrolled);
    const Trip trip = step(graph, number, carried);
    stacks.resize(trip.stacked.size());
    for (size_t i = 0; i < stacks.size(); ++i)
      stacks[i].push_back(ops::unsqueeze(trip.stacked[i], 0));
    carried = trip.carried;
    continues = trip.continues;
  }
  for (const Values& stack : stacks) carried.emplace_back(build::concat(stack, 0));
  return carried;
}

Objects repeat(Graph& graph, Size trips, const Objects& initial, const Step& step) {
  try {
    if (std::optional<Objects> results = loop_as_region(graph, trips, initial, step))
      return *results;
  } catch (const NeedsExample&) {
    throw;
  } catch (const CompileError&) {
    // The body may need its counter as a constant, as the axis of an operator for instance.
    if (!trips.is_constant() || trips.value() > kMostUnrolled || trips.value() <= 0) throw;
  }
  return loop_unrolled(graph, trips, initial, step);
}

Objects loop(C c) {
  Size trips = c.call.optional(0) ? min(ops::size_from(c.call[0], "trips"), kEndless) : kEndless;
  if (c.call.optional(1)) trips = select(truth_of(c[1]), trips, 0);
  const Objects initial(c.inputs.begin() + std::min<int64_t>(2, std::ssize(c.inputs)),
                        c.inputs.end());
  return repeat(c.call.graph, c.call.graph.simplify(trips), initial,
                [&](Graph& graph, Size number, Objects inputs) {
                  inputs.insert(inputs.begin(), {ops::scalar(graph, DType::I64, number),
                                                 ops::scalar(graph, DType::Bool, 1)});
                  Trip trip = split_results(c.scope.run_subgraph(graph, c.body("body"), inputs),
                                            initial.size() + 1);
                  // As in ONNX Runtime, the body may stop even a loop that was given no condition.
                  trip.continues = graph.simplify(truth_of(trip.carried[0]));
                  trip.carried.erase(trip.carried.begin());
                  return trip;
                });
}

Value slice_at(Graph& graph, Value x, Size position) {
  return build::reshape(ops::slice(graph.import(x), 0, {position, 1}),
                        ops::without_axis(x.shape(), 0));
}

int64_t option(C c, std::string_view attribute, size_t position) {
  const Sizes values = c.call.integers(attribute, {});
  return position < values.size() ? values[position].value() : 0;
}

/// `inputs` are the state and then what to scan, in `outer`, which may be a region.
Objects scan_over(C c, Graph& outer, Values inputs) {
  const int64_t count = c.call.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    throw CompileError("cannot scan {} of {} inputs", count, inputs.size());
  const Objects state(inputs.begin(), inputs.end() - count);
  inputs.erase(inputs.begin(), inputs.end() - count);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = ops::move_axis(inputs[i], option(c, "scan_input_axes", i), 0);
    if (option(c, "scan_input_directions", i) + option(c, "directions", i) != 0)
      inputs[i] = ops::flip(inputs[i], 0);
    outer.require(eq(inputs[i].size(0), inputs[0].size(0)), "cannot scan ", inputs[0].shape(),
                  " and ", inputs[i].shape(), " together");
  }
  Objects results =
      repeat(outer, inputs[0].size(0), state, [&](Graph& graph, Size number, Objects given) {
        for (const Value x : inputs) given.emplace_back(slice_at(graph, x, number));
        return split_results(c.scope.run_subgraph(graph, c.body("body"), given), state.size());
      });
  for (size_t i = 0; i + state.size() < results.size(); ++i) {
    Value x = as_tensor(results[state.size() + i]);
    if (option(c, "scan_output_directions", i) != 0) x = ops::flip(x, 0);
    results[state.size() + i] = ops::move_axis(x, 0, option(c, "scan_output_axes", i));
  }
  return results;
}

Objects scan(C c) {
  if (c.call.opset >= 9) return scan_over(c, c.call.graph, c.call.all());
  // In opset 8, every input has a batch axis, and the first input is the lengths.
  if (c.call.optional(0)) throw CompileError("the lengths of opset 8 are not supported");
  return repeat(c.call.graph, c.call[1].size(0), {},
                [&](Graph& graph, Size number, const Objects&) {
                  Values inputs;
                  for (size_t i = 1; i < c.inputs.size(); ++i)
                    inputs.push_back(slice_at(graph, c.call[i], number));
                  return split_results(scan_over(c, graph, inputs), 0);
                });
}

}  // namespace

ObjectTable control_flow_operators() { return {{"If", branch}, {"Loop", loop}, {"Scan", scan}}; }

}  // namespace supple::onnx
