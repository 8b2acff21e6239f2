#include "frontend/mlir/torch_inputs.h"

#include "base/scanner.h"
#include "frontend/mlir/torch_syntax.h"
#include "graph/builder.h"

namespace supple::mlir {
namespace {

/// Reads `affine_map<()[s0, s1] -> (s0, s1 * 2 + 1)>`, given a size for each of its symbols.
class AffineMap {
 public:
  AffineMap(std::string_view text, const Sizes& symbols) : scanner_(text, "its affine map") {
    for (const char* token : {"affine_map", "<", "(", ")"}) scanner_.expect(token);
    if (!scanner_.accept("[")) return;
    for (size_t i = 0; !scanner_.accept("]"); scanner_.accept(","), ++i) {
      if (i == symbols.size()) scanner_.fail("it has more symbols than operands");
      symbols_[scanner_.word()] = symbols[i];
    }
  }

  Sizes results() {
    Sizes all;
    scanner_.expect("->");
    scanner_.expect("(");
    for (; !scanner_.accept(")"); scanner_.accept(",")) all.push_back(sum());
    return all;
  }

 private:
  Size sum() {
    Size total = term();
    while (scanner_.peek('+') || scanner_.peek('-')) {
      scanner_.accept("+");
      total = total + (scanner_.accept("-") ? -term() : term());
    }
    return total;
  }

  Size term() {
    for (Size total = factor();;) {
      if (scanner_.accept("*")) {
        total = total * factor();
      } else if (scanner_.accept("floordiv")) {
        total = floor_div(total, divisor());
      } else if (scanner_.accept("ceildiv")) {
        total = ceil_div(total, divisor());
      } else if (scanner_.accept("mod")) {
        total = mod(total, divisor());
      } else {
        return total;
      }
    }
  }

  Size divisor() { return max(factor(), 1); }

  Size factor() {
    constexpr int kMostFactors = 256;
    if (++factors_ > kMostFactors) scanner_.fail("it is too long");
    if (scanner_.accept("-")) return -factor();
    if (scanner_.peek_digit()) return scanner_.integer();
    if (scanner_.accept("(")) {
      const Size inner = sum();
      scanner_.expect(")");
      return inner;
    }
    const auto found = symbols_.find(scanner_.word());
    if (found == symbols_.end()) scanner_.fail("expected one of its symbols");
    return found->second;
  }

  Scanner scanner_;
  std::map<std::string_view, Size> symbols_;
  int factors_ = 0;
};

/// What the text says of the sizes of a function's arguments, in stand-ins for its symbols.
struct Declared {
  struct Symbol {
    std::string name;
    Interval range;
  };
  SizeMap<Symbol> symbols;
  std::map<ValueId, Sizes> shapes;
};

Declared declared_in(const Region& body) {
  Declared declared;
  const auto stand_in = [](ValueId id) { return Size::symbol(fmt::format("%{}", id)); };
  for (const Operation& operation : body.operations) {
    if (operation.name == "torch.symbolic_int" && operation.results.size() == 1) {
      const Attribute *low = operation.attributes.find("min_val"),
                      *high = operation.attributes.find("max_val");
      // PyTorch gives every range a minimum of 2 and some huge maximum, which no model asked for.
      declared.symbols[stand_in(operation.results[0])] = {
          operation.get("symbol_name").text,
          {low != nullptr && low->integer() > 2 ? low->integer() : 0,
           high != nullptr && high->integer() < INT32_MAX ? high->integer() : INT64_MAX}};
    } else if (operation.name == "torch.bind_symbolic_shape" && !operation.operands.empty() &&
               std::ranges::count(body.arguments, operation.operands[0]) > 0) {
      Sizes symbols;
      std::transform(operation.operands.begin() + 1, operation.operands.end(),
                     std::back_inserter(symbols), stand_in);
      declared.shapes[operation.operands[0]] =
          AffineMap(operation.get("shape_expressions").text, symbols).results();
    }
  }
  return declared;
}

std::vector<onnx::Dimension> dimensions_of(const onnx::Declaration& input,
                                           const std::optional<onnx::Example>& example) {
  if (input.type.kind != onnx::Type::Kind::Tensor || input.type.is_optional)
    throw CompileError("input '{}': only tensors and numbers are supported", input.name);
  if (input.type.shape) return *input.type.shape;
  if (!example)
    throw onnx::NeedsExample("input '{}': its rank is not given, so it needs an example",
                             input.name);
  const auto found = example->shapes.find(input.name);
  if (found == example->shapes.end() || found->second.size() != 1)
    throw CompileError("input '{}': the example lacks it", input.name);
  return std::vector<onnx::Dimension>(found->second[0].size());
}

}  // namespace

Values add_inputs(Graph& graph, const Module& module, const Region& body,
                  const std::optional<onnx::Example>& example) {
  Declared declared = declared_in(body);
  SizeMap<Size> bound;
  Values inputs;
  for (const onnx::Declaration& input : declare_arguments(module, body)) {
    const Sizes& formulas = declared.shapes[body.arguments[inputs.size()]];
    Sizes sizes;
    for (const onnx::Dimension& dimension : dimensions_of(input, example)) {
      const auto* fixed = std::get_if<int64_t>(&dimension);
      const auto symbol = sizes.size() < formulas.size()
                              ? declared.symbols.find(formulas[sizes.size()])
                              : declared.symbols.end();
      const bool is_named = symbol != declared.symbols.end();
      sizes.push_back(fixed != nullptr
                          ? *fixed
                          : graph.new_symbol(is_named
                                                 ? symbol->second.name
                                                 : fmt::format("{}_{}", input.name, sizes.size())));
      if (is_named) bound.emplace(symbol->first, sizes.back());
    }
    graph.set_location(fmt::format("input '{}'", input.name));
    inputs.push_back(
        build::input(graph, input.name, onnx::element_type(input.type.element), sizes));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Sizes& formulas = declared.shapes[body.arguments[i]];
    graph.set_location(*inputs[i]);
    for (int axis = 0; axis < std::min<int64_t>(inputs[i].rank(), std::ssize(formulas)); ++axis) {
      if (!std::ranges::all_of(formulas[axis].variables(),
                               [&](Size symbol) { return bound.contains(symbol); }))
        continue;
      const Size size = inputs[i].size(axis), wanted = substitute(formulas[axis], bound);
      graph.require(eq(size, wanted), "its dimension ", std::to_string(axis), " is declared to be ",
                    wanted, ", but is ", size);
      if (!declared.symbols.contains(formulas[axis])) continue;
      const auto& [name, range] = declared.symbols.at(formulas[axis]);
      graph.require(ge(size, range.low), name, " is declared to be at least ", Size(range.low),
                    ", but is ", size);
      if (range.high != INT64_MAX)
        graph.require(le(size, range.high), name, " is declared to be at most ", Size(range.high),
                      ", but is ", size);
    }
  }
  return inputs;
}

}  // namespace supple::mlir
