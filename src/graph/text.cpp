#include "graph/text.h"

#include <charconv>
#include <cstring>

#include "graph/builder.h"
#include "size/text.h"

namespace supple {
namespace {

constexpr int64_t kMaxListedElements = 16;

/// Calls `action` with a zero of the C++ type that holds `dtype`. 16-bit floats are their bits.
template <class Action>
void with_storage_type(DType dtype, Action action) {
  switch (is_coded(dtype) ? DType::U8 : dtype) {
    case DType::F32: return action(float{});
    case DType::F64: return action(double{});
    case DType::I8: return action(int8_t{});
    case DType::I16: return action(int16_t{});
    case DType::I32: return action(int32_t{});
    case DType::I64: return action(int64_t{});
    case DType::U32: return action(uint32_t{});
    case DType::U64: return action(uint64_t{});
    case DType::Bool:
    case DType::U8: return action(uint8_t{});
    default: return action(uint16_t{});
  }
}

std::string constant_text(Value constant, Detail detail) {
  const int64_t count = constant.count().value();
  if (count > kMaxListedElements && detail != Detail::Complete) {
    const Digest digest = constant->data->digest();
    return fmt::format(" digest \"{:016x}{:016x}\"", digest.high, digest.low);
  }
  std::string text;
  with_storage_type(constant.dtype(), [&](auto element) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(&element, constant->data->bytes().data() + (i * sizeof element), sizeof element);
      text += fmt::format("{}{}", i > 0 ? ", " : "", element);
    }
  });
  return " [" + text + "]";
}

std::string check_text(const Check& check) {
  std::string text =
      fmt::format("{} {} else {}", check.kind == Check::Kind::Assumption ? "assume" : "require",
                  to_string(check.condition), quote(check.message.texts()[0]));
  for (size_t i = 0; i < check.message.sizes().size(); ++i) {
    text += fmt::format(" {{{}}} {}", to_string(check.message.sizes()[i]),
                        quote(check.message.texts()[i + 1]));
  }
  return text + (check.location.empty() ? "" : " at " + quote(check.location)) + "\n";
}

std::string indented(std::string_view lines) {
  std::string text;
  for (const char letter : lines) {
    if (text.empty() || text.back() == '\n') text += "  ";
    text += letter;
  }
  return text;
}

class Parser {
 public:
  Parser(std::string_view text, std::string source_name, Digests digests)
      : scanner_(text, std::move(source_name)), digests_(digests) {}

  std::unique_ptr<Graph> parse() {
    while (!scanner_.at_end()) located_statement();
    if (graph_->outputs.empty()) scanner_.fail("expected an output");
    require_bound_symbols(*graph_);
    return std::move(whole_);
  }

 private:
  struct Declared {
    Size symbol;
    size_t position = 0;
    bool bound = false;
  };

  void located_statement() {
    const size_t start = scanner_.position();
    try {
      statement();
    } catch (const SyntaxError&) {
      throw;
    } catch (const CompileError& error) {
      scanner_.fail_at(start, error.what());
    }
  }

  /// A region has labels of its own.
  std::shared_ptr<const Graph> region() {
    const std::shared_ptr<Graph> region = graph_->nested();
    Graph* const outer = std::exchange(graph_, region.get());
    auto outer_values = std::exchange(values_, {});
    while (!scanner_.accept("}")) located_statement();
    graph_ = outer;
    values_ = std::move(outer_values);
    return region;
  }

  void statement() {
    if (scanner_.accept("size")) return symbol();
    if (scanner_.accept("require")) return check(Check::Kind::Requirement);
    if (scanner_.accept("assume")) return check(Check::Kind::Assumption);
    if (scanner_.accept("output")) return output();
    if (!scanner_.peek('%')) scanner_.fail("expected size, require, assume, output or a %value");
    node();
  }

  /// This waits for the end, since a later check may put one symbol in the place of another.
  void require_bound_symbols(const Graph& graph) const {
    const auto fail = [&](Size symbol, std::string_view problem) {
      scanner_.fail_at(symbols_.at(symbol.name()).position,
                       fmt::format("the size {} {}", symbol.name(), problem));
    };
    for (const Size symbol : graph.own_symbols()) {
      if (!symbols_.at(symbol.name()).bound) fail(symbol, "is bound by no input or read_size");
    }
    std::unordered_set<std::string> used;
    const auto use = [&](const Sizes& sizes) {
      for (const Size size : sizes) {
        for (const Size variable : size.variables()) used.insert(variable.name());
      }
    };
    for (const Value value : graph.live_nodes()) {
      for (const auto& region : value->regions) require_bound_symbols(*region);
      if (value.is(Op::ReadSize)) {
        const Size symbol = value->attributes[attribute::kDeclared][0];
        if (used.contains(symbol.name())) fail(symbol, "is used before it is read");
      }
      use(value.shape());
      std::ranges::for_each(value->attributes, use);
    }
  }

  void symbol() {
    const size_t position = scanner_.position();
    const std::string name(scanner_.word());
    const Size symbol =
        graph_->new_symbol(name, scanner_.accept("signed") ? Interval{} : Interval{0, INT64_MAX});
    if (symbol.name() != name)
      scanner_.fail_at(position, fmt::format("the name {} is taken, or not fit for a size", name));
    symbols_[name] = {symbol, position};
  }

  /// `axes` is how many axis variables may occur.
  Size size(int axes = 0) {
    return parse_size(scanner_, [&](std::string_view name) {
      for (int axis = 0; axis < axes; ++axis) {
        if (build::axis_variable(axis).name() == name) return build::axis_variable(axis);
      }
      const auto found = symbols_.find(std::string(name));
      if (found == symbols_.end()) scanner_.fail(fmt::format("there is no size named {}", name));
      return found->second.symbol;
    });
  }

  template <class Item>
  void list(Item item) {
    scanner_.expect("[");
    for (bool first = true; !scanner_.accept("]"); first = false) {
      if (!first) scanner_.expect(",");
      item();
    }
  }

  Sizes sizes(int axes = 0) {
    Sizes result;
    list([&] { result.push_back(size(axes)); });
    return result;
  }

  std::string location() { return scanner_.accept("at") ? scanner_.quoted() : ""; }

  void check(Check::Kind kind) {
    Check check{kind, size(), {}, {}};
    if (scanner_.accept("else")) {
      check.message.append(scanner_.quoted());
      while (scanner_.accept("{")) {
        check.message.append(size());
        scanner_.expect("}");
        check.message.append(scanner_.quoted());
      }
    } else {
      check.message.append(check.condition == 0 ? "this never holds"
                                                : to_string(check.condition) + " does not hold");
    }
    check.location = location();
    graph_->add_check(check);
  }

  Value reference() {
    scanner_.expect("%");
    const auto found = values_.find(std::string(scanner_.word()));
    if (found == values_.end()) scanner_.fail("this value is not defined");
    return found->second;
  }

  void output() {
    Output output{reference(), scanner_.peek('"') ? scanner_.quoted() : ""};
    if (scanner_.accept("updates")) {
      const Value target = reference();
      const Values& inputs = graph_->inputs();
      output.updates_input = static_cast<int>(std::ranges::find(inputs, target) - inputs.begin());
      if (!target.is(Op::Input) || target.dtype() != output.value.dtype() ||
          target.shape() != output.value.shape()) {
        scanner_.fail("expected an input of the same type");
      }
    }
    graph_->outputs.push_back(output);
  }

  Op operation() {
    const std::optional<Op> op = op_named(scanner_.word());
    if (!op) scanner_.fail("there is no such operation");
    return *op;
  }

  std::shared_ptr<const Data> data(const Node& node) {
    std::string bytes;
    if (scanner_.accept("digest")) {
      if (digests_ == Digests::Refuse)
        scanner_.fail("the values of this constant were left out; `supple opt -o` keeps them");
      scanner_.quoted();
      constexpr int64_t kMaxBytes = int64_t{1} << 32;
      const Interval size = (product(node.shape) * byte_width(node.dtype)).bounds();
      if (size.low < 0 || size.low != size.high || size.high > kMaxBytes)
        scanner_.fail("expected a fixed shape of at most 4 GB");
      bytes.resize(size.high);
    } else {
      with_storage_type(node.dtype, [&](auto element) {
        list([&] {
          const std::string_view text = scanner_.number();
          const auto [end, status] =
              std::from_chars(text.data(), text.data() + text.size(), element);
          if (status != std::errc() || end != text.data() + text.size() ||
              (node.dtype == DType::Bool && element > 1))
            scanner_.fail(fmt::format("expected a number of type {}", name(node.dtype)));
          bytes.append(reinterpret_cast<const char*>(&element), sizeof element);
        });
      });
    }
    return std::make_shared<Data>(Bytes::copy_of(bytes.data(), bytes.size()));
  }

  void node() {
    scanner_.expect("%");
    const std::string label(scanner_.word());
    Node node;
    scanner_.expect(":");
    const std::optional<DType> dtype = dtype_named(scanner_.word());
    if (!dtype) scanner_.fail("expected an element type");
    node.dtype = *dtype;
    node.shape = sizes();
    scanner_.expect("=");
    node.op = operation();
    scanner_.expect("(");
    while (!scanner_.accept(")")) {
      if (!node.operands.empty()) scanner_.expect(",");
      node.operands.push_back(reference());
    }
    while ((node.op == Op::If || node.op == Op::Loop) && scanner_.accept("{"))
      node.regions.push_back(region());
    for (const std::string_view name : info(node.op).attributes) {
      Sizes& values = node.attributes.emplace_back();
      if (name.empty() || !scanner_.accept(name)) continue;
      scanner_.expect("=");
      const int axes = node.op == Op::Iota ? static_cast<int>(node.shape.size()) : 0;
      values = name == "with" ? Sizes{static_cast<int64_t>(operation())} : sizes(axes);
    }
    if (node.op == Op::Input) node.name = scanner_.quoted();
    if (node.op == Op::Constant) node.data = data(node);
    graph_->set_location(location());
    define(label, node);
  }

  void define(const std::string& label, const Node& node) {
    const Value value = graph_->add(node);
    for (const Size size :
         value.is(Op::Loop) ? value->attributes[attribute::kCounter] : symbols_bound_by(*value)) {
      if (size.kind() != Size::Kind::Symbol) throw CompileError("{} is no symbol", to_string(size));
      if (std::exchange(symbols_.at(size.name()).bound, true))
        throw CompileError("{} is bound twice", size.name());
    }
    const auto equal = [&](Size a, Size b) { return graph_->proves(eq(a, b)); };
    if (value.dtype() != node.dtype || !std::ranges::equal(value.shape(), node.shape, equal)) {
      throw CompileError("the type of this operation is {}",
                         type_text(value.dtype(), value.shape()));
    }
    if (!values_.emplace(label, value).second) throw CompileError("%{} is defined twice", label);
  }

  Scanner scanner_;
  Digests digests_;
  std::unique_ptr<Graph> whole_ = std::make_unique<Graph>();
  Graph* graph_ = whole_.get();  // or the region that is being read
  std::unordered_map<std::string, Declared> symbols_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace

std::string to_text(const Graph& graph, Detail detail) {
  std::string text;
  for (const Size symbol : graph.own_symbols()) {
    text += fmt::format("size {}{}\n", symbol.name(), symbol.bounds().low < 0 ? " signed" : "");
  }
  for (const Check& check : graph.checks()) {
    if (detail != Detail::Meaning) text += check_text(check);
    if (detail == Detail::Meaning && graph.is_region()) text += to_string(check.condition) + '\n';
  }
  NodeMap<std::string> labels(graph);
  int count = 0;
  for (const Value value : graph.live_nodes()) {
    const OpInfo& op = info(value->op);
    std::vector<std::string_view> operands;
    for (const Value operand : value->operands) operands.emplace_back(labels[operand]);
    labels[value] = fmt::format("%{}", count++);
    text += fmt::format("{}: {} = {}({})", labels[value], type_text(value.dtype(), value.shape()),
                        op.name, fmt::join(operands, ", "));
    for (const auto& region : value->regions)
      text += " {\n" + indented(to_text(*region, detail)) + "}";
    for (size_t slot = 0; slot < value->attributes.size(); ++slot) {
      const std::string_view name = op.attributes[slot];
      if (name.empty() || value->attributes[slot].empty()) continue;
      text += fmt::format(" {}={}", name,
                          name == "with" ? std::string(info(value->combiner()).name)
                                         : to_string(value->attributes[slot]));
    }
    if (value.is(Op::Input)) text += " " + quote(value->name);
    if (value.is(Op::Constant)) text += constant_text(value, detail);
    if (detail != Detail::Meaning && value->location && !value->location->empty())
      text += " at " + quote(*value->location);
    text += '\n';
  }
  for (const Output& output : graph.outputs) {
    text +=
        "output " + labels[output.value] + (output.name.empty() ? "" : " " + quote(output.name));
    text +=
        (output.updates_input < 0 ? ""
                                  : " updates " + labels[graph.inputs()[output.updates_input]]) +
        "\n";
  }
  return text;
}

std::unique_ptr<Graph> parse_graph(std::string_view text, std::string source_name,
                                   Digests digests) {
  return Parser(text, std::move(source_name), digests).parse();
}

}  // namespace supple
