#include "frontend/mlir/torch_dialect.h"

#include "frontend/mlir/elements.h"
#include "frontend/mlir/torch_call.h"
#include "frontend/mlir/torch_inputs.h"
#include "frontend/mlir/torch_syntax.h"
#include "frontend/onnx/scope.h"
#include "graph/regions.h"

namespace supple::mlir {
namespace {

using aten::Number;
using aten::Tensor;

const TorchTable::mapped_type* find_in_tables(std::string_view name) {
  static const TorchTable table = [] {
    TorchTable merged = torch_builtins();
    merged.merge(torch_composites());
    return merged;
  }();
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

/// "aten.add", from "aten.add.int".
std::string_view without_overload(std::string_view name) {
  return name.substr(0, name.find('.', name.find('.') + 1));
}

const TorchTable::mapped_type* find_arithmetic(std::string_view name) {
  static const TorchTable table = torch_arithmetic();
  const auto found = table.find(without_overload(name));
  return found == table.end() ? nullptr : &found->second;
}

bool is_supported(std::string_view name) {
  return find_in_tables(name) != nullptr || is_aten_overload(name) ||
         find_arithmetic(name) != nullptr || name == "func.call" || name == "prim.If" ||
         name == "prim.Loop" || name == "prim.RaiseException";
}

bool is_in_place(std::string_view name) {
  name = without_overload(name);
  return (name.ends_with('_') && !name.ends_with("__")) ||
         (name.starts_with("aten.__i") && is_aten_overload(std::string(name) + ".Tensor"));
}

/// Numbers pass through a graph's or a region's boundary as scalars.
Value as_value(Graph& graph, const Argument& argument) {
  constexpr std::array kTypes = {DType::Bool, DType::I64, DType::F64};
  if (const auto* number = argument.find<Number>())
    return number->as(graph, kTypes[static_cast<size_t>(number->kind)]);
  if (argument.find<Tensor>() == nullptr)
    throw CompileError("only real tensors and numbers can leave a function, a branch or a loop");
  return graph.import(argument.as<Tensor>().read());
}

Argument from_value(Value value, bool is_number) {
  return is_number ? aten::dispatch(value.graph(), "item", {{"self", value}}) : Argument(value);
}

Argument like(const Argument& model, Value value) {
  return from_value(value, model.find<Number>() != nullptr);
}

/// Brings tensors from the graphs around `graph` into it.
Argument imported(Graph& graph, const Argument& argument) {
  if (const auto* list = argument.find<List>()) {
    List items;
    for (const Argument& item : *list) items.push_back(imported(graph, item));
    return items;
  }
  if (const auto* complex = argument.find<aten::Complex>())
    return aten::Complex{imported(graph, complex->pairs).as<Tensor>()};
  const auto* tensor = argument.find<Tensor>();
  return tensor == nullptr || &tensor->graph() == &graph ? argument
                                                         : Argument(as_value(graph, argument));
}

class Translator {
 public:
  explicit Translator(const Module& module) : module_(module), values_(module.values.size()) {}

  /// Gives the operands of the region's terminator.
  List run(Graph& graph, const Operation& holder, const Region& region, const List& arguments) {
    if (++depth_ > kMaxRegionDepth)
      throw CompileError("regions and calls are nested more than {} deep", kMaxRegionDepth);
    if (arguments.size() != region.arguments.size())
      throw CompileError("it takes {} arguments, but is given {}", region.arguments.size(),
                         arguments.size());
    const Operation& last = terminator(module_, holder, region);
    const std::string place = graph.location();
    for (size_t i = 0; i < arguments.size(); ++i) values_[region.arguments[i]] = arguments[i];
    for (const Operation& operation : region.operations) {
      if (&operation == &last) break;
      onnx::at(graph,
               fmt::format("{} at {}", operator_name(operation), module_.place_of(operation)),
               [&] { translate(graph, operation); });
    }
    graph.set_location(place);
    --depth_;
    return operands(graph, last);
  }

 private:
  List operands(Graph& graph, const Operation& operation) const {
    List all;
    all.reserve(operation.operands.size());
    for (const ValueId id : operation.operands) all.push_back(imported(graph, values_[id]));
    return all;
  }

  void translate(Graph& graph, const Operation& operation) {
    if (--operations_left_ < 0) throw CompileError("the model expands to too many operators");
    const std::string_view name = operator_name(operation);
    TorchCall call{graph, module_, operation, operands(graph, operation)};
    const List results = name == "func.call"   ? call_function(call)
                         : name == "prim.If"   ? branch(call)
                         : name == "prim.Loop" ? loop(call)
                                               : apply(name, call);
    if (results.size() < operation.results.size())
      throw CompileError("it has {} results, but {} are named", results.size(),
                         operation.results.size());
    for (size_t i = 0; i < operation.results.size(); ++i) {
      const ValueInfo& declared = module_.values[operation.results[i]];
      if (declared.is_used)
        values_[operation.results[i]] = with_declared_type(results[i], declared.type);
    }
  }

  /// torch-mlir's own rewrites rely on a result's element type being the declared one.
  static Argument with_declared_type(const Argument& result, const Type& type) {
    const auto* tensor = result.find<Tensor>();
    const std::optional<ElementType> element = find_element_type(type.element());
    // A built-in tensor's integers say nothing of their sign.
    if (tensor == nullptr || !type.name.starts_with('!') || !is_tensor(type) || !element ||
        !element->dtype || element->dtype == tensor->dtype())
      return result;
    return build::convert(tensor->read(), *element->dtype);
  }

  List apply(std::string_view name, TorchCall& call) {
    const Operation& operation = call.operation;
    if (name == "prim.RaiseException")
      throw CompileError("the model always raises an exception here");
    const bool writes = is_in_place(name) && !call.operands.empty();
    // Nothing can change a value, so there an in-place operator only gives a new one.
    const bool is_value =
        writes && module_.values[operation.operands[0]].type.name == "!torch.vtensor";
    if (is_value) call.operands[0] = call.tensor(0).read();
    if (((writes && !is_value) || name == "overwrite.tensor.contents") && call.graph.is_region())
      throw CompileError("writing to a tensor inside a branch or a loop is not supported");

    const auto* function = find_in_tables(name);
    if (function == nullptr &&
        std::ranges::all_of(call.operands,
                            [](const Argument& each) { return each.find<Number>() != nullptr; }) &&
        call.operands.size() <= 2 && !gives_tensor(operation))
      function = find_arithmetic(name);
    const Argument result =
        function != nullptr ? (*function)(call) : call_aten_overload(name, call);
    if (writes && !is_value) values_[operation.operands[0]] = result;
    return operation.results.size() > 1 ? result.as<List>() : List(1, result);
  }

  bool gives_tensor(const Operation& operation) const {
    return !operation.results.empty() && is_tensor(module_.values[operation.results[0]].type);
  }

  /// A function's values can share one table with its caller's, as long as it does not recur.
  List call_function(const TorchCall& call) {
    const Operation& callee = module_.callee(call.operation);
    if (std::ranges::count(calling_, &callee) > 0)
      throw CompileError("a function that calls itself is not supported");
    calling_.push_back(&callee);
    List results = run(call.graph, callee, callee.regions[0], call.operands);
    calling_.pop_back();
    return results;
  }

  /// The message of the exception that a region raises, if it raises one.
  std::optional<std::string> raised_in(const Region& region) const {
    const auto raise =
        std::ranges::find(region.operations, "torch.prim.RaiseException", &Operation::name);
    if (raise == region.operations.end()) return std::nullopt;
    const auto* message =
        raise->operands.empty() ? nullptr : values_[raise->operands[0]].find<std::string>();
    return message != nullptr ? *message : "the model raises an exception";
  }

  List branch(const TorchCall& call) {
    Graph& graph = call.graph;
    const Operation& operation = call.operation;
    if (operation.regions.size() != 2) throw CompileError("it must have two regions");
    const Size holds = graph.simplify(ne(call[0].size(), 0));
    const std::array<Size, 2> conditions = {holds, negate(holds)};
    for (const size_t side : {0, 1}) {
      if (const std::optional<std::string> message = raised_in(operation.regions[side]))
        graph.require(conditions[1 - side], *message);
    }
    if (const std::optional<bool> known = graph.facts().decide(holds))
      return run(graph, operation, operation.regions[*known ? 0 : 1], {});
    List results;
    std::array<std::shared_ptr<Graph>, 2> regions;
    for (const size_t side : {0, 1}) {
      Graph& region = *(regions[side] = graph.nested());
      kept_.push_back(regions[side]);
      region.require(conditions[side], "this branch is taken");
      results = run(region, operation, operation.regions[side], {});
      for (const Argument& result : results)
        region.outputs.push_back({as_value(region, result), ""});
    }
    const Values values = build::branch(holds, regions[0], regions[1]);
    for (size_t i = 0; i < values.size(); ++i) results[i] = like(results[i], values[i]);
    return results;
  }

  /// It is built again whenever another size of a carried tensor turns out to change.
  List loop(const TorchCall& call) {
    constexpr int64_t kEndless = INT64_MAX / 2;
    const Operation& operation = call.operation;
    if (operation.regions.size() != 1) throw CompileError("it must have one region");
    const Size trips = select(ne(call[1].size(), 0), min(call[0].size(), kEndless), 0);
    List results(call.operands.begin() + 2, call.operands.end());
    std::vector<Axes> varying(results.size());
    for (;;) {
      const auto loop = std::make_shared<build::Loop>(call.graph, trips);
      kept_.push_back(loop);
      Graph& body = loop->body();
      Values carried, next;
      for (size_t i = 0; i < results.size(); ++i)
        carried.push_back(loop->carry(as_value(call.graph, results[i]), varying[i]));
      List arguments(1, loop->counter());
      for (size_t i = 0; i < results.size(); ++i) arguments.push_back(like(results[i], carried[i]));
      const List given = run(body, operation, operation.regions[0], arguments);
      if (given.size() != arguments.size())
        throw CompileError("its region must give a condition and {} values", results.size());
      bool is_settled = true;
      for (size_t i = 0; i < results.size(); ++i) {
        const Value value = next.emplace_back(as_value(body, given[i + 1]));
        for (int axis = 0; axis < std::min(value.rank(), carried[i].rank()); ++axis) {
          if (std::ranges::count(varying[i], axis) > 0 ||
              body.proves(eq(value.size(axis), carried[i].size(axis))))
            continue;
          varying[i].push_back(axis);
          is_settled = false;
        }
      }
      if (!is_settled) continue;
      const Values last = loop->finish(next, {}, ne(given[0].size(), 0));
      for (size_t i = 0; i < results.size(); ++i) results[i] = like(results[i], last[i]);
      return results;
    }
  }

  const Module& module_;
  List values_;
  std::vector<const Operation*> calling_;
  std::vector<std::shared_ptr<void>> kept_;  // the regions that `values_` may point into
  int depth_ = 0;
  int64_t operations_left_ = 10'000'000;
};

void add_output(onnx::Imported& into, const Argument& result, const Type& type) {
  using Kind = onnx::OutputForm::Kind;
  const auto* list = result.find<List>();
  if (list != nullptr && type.name.ends_with("tuple")) {
    for (const Argument& item : *list) add_output(into, item, {});
    return;
  }
  const List parts = list != nullptr ? *list : List(result.is_none() ? 0 : 1, result);
  into.outputs.push_back({list != nullptr ? Kind::List
                          : parts.empty() ? Kind::Absent
                                          : Kind::Tensor,
                          parts.size()});
  for (const Argument& part : parts)
    into.graph->outputs.push_back(
        {as_value(*into.graph, part), fmt::format("output{}", into.graph->outputs.size())});
}

}  // namespace

onnx::Imported import_torch(const Module& module, const Operation& function,
                            const std::optional<onnx::Example>& example) {
  refuse_unsupported(module, function, is_supported);
  onnx::Imported result{std::make_unique<Graph>(), {}};
  Graph& graph = *result.graph;
  const Observer observer(
      graph, {}, example ? example->run : [](const Graph&) -> std::vector<int64_t> {
        throw onnx::NeedsExample("its structure depends on its inputs, so it needs an example");
      });
  const Region& body = function.regions[0];
  const Values inputs = add_inputs(graph, module, body, example);
  List arguments;
  for (size_t i = 0; i < inputs.size(); ++i)
    arguments.push_back(from_value(inputs[i], !is_tensor(module.values[body.arguments[i]].type)));

  Translator translator(module);
  const List results = translator.run(graph, function, body, arguments);
  const Operation& last = terminator(module, function, body);
  graph.set_location(module.place_of(last));
  for (size_t i = 0; i < results.size(); ++i)
    add_output(result, results[i], module.values[last.operands[i]].type);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const auto* tensor = arguments[i].find<Tensor>();
    if (tensor != nullptr && tensor->read() != inputs[i])
      graph.outputs.push_back({tensor->read(), "", i});
  }
  if (graph.outputs.empty()) throw CompileError("the function returns nothing");
  return result;
}

}  // namespace supple::mlir
