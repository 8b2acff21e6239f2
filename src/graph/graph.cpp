#include "graph/graph.h"

#include <cstring>

#include "size/text.h"

namespace supple {
namespace {

/// Constants up to this size are compared by content. Larger ones must be the same object.
constexpr size_t kSmallConstant = 256;

bool same_data(const Data* a, const Data* b) {
  if (a == b) return true;
  return a->bytes().size() <= kSmallConstant && a->bytes().text() == b->bytes().text();
}

uint64_t node_hash(const Node& node) {
  uint64_t hash = (static_cast<uint64_t>(node.op) * 31) + static_cast<uint64_t>(node.dtype);
  const auto absorb = [&](uint64_t value) { hash = (hash ^ value) * 0x100000001b3; };
  for (const Value operand : node.operands) absorb(operand->id);
  for (const Size size : node.shape) absorb(size.hash());
  for (const Sizes& attribute : node.attributes) {
    for (const Size size : attribute) absorb(size.hash());
  }
  if (node.data) {
    const bool small = node.data->bytes().size() <= kSmallConstant;
    absorb(small ? node.data->digest().low : reinterpret_cast<uintptr_t>(node.data.get()));
  }
  return hash;
}

bool same_node(const Node& a, const Node& b) {
  return a.op == b.op && a.dtype == b.dtype && a.operands == b.operands && a.shape == b.shape &&
         a.attributes == b.attributes && same_data(a.data.get(), b.data.get());
}

bool has_symbols(const Sizes& sizes) {
  return std::ranges::any_of(sizes, [](Size size) {
    return std::ranges::count(size.variables(), Size::Kind::Symbol, &Size::kind) > 0;
  });
}

bool needs_no_input(Value value, int depth = 8) {
  if (value.is(Op::Constant) || value.is(Op::Iota)) return true;
  return depth > 0 && has(value->op, kElementwise | kRemap) &&
         std::ranges::all_of(value->operands,
                             [&](Value x) { return needs_no_input(x, depth - 1); });
}

void apply_rule(Node& node, Conditions& conditions) {
  const OpInfo& op = info(node.op);
  const auto count = static_cast<int>(node.operands.size());
  if (op.operands != kAnyCount &&
      (op.operands >= 0 ? count != op.operands : count < -op.operands)) {
    throw CompileError("{} cannot take {} operands", op.name, count);
  }
  size_t slots = op.attributes.size();
  while (slots > 0 && op.attributes[slots - 1].empty()) --slots;
  node.attributes.resize(slots);
  op.rule(node, conditions);
  if (node.shape.size() > kMaxRank) {
    throw CompileError("a tensor has {} dimensions, and the limit is {}", node.shape.size(),
                       kMaxRank);
  }
}

class Proofs : public Conditions {
 public:
  explicit Proofs(const Graph& graph) : graph_(graph) {}

 protected:
  void add_requirement(Size condition, Message message) override {
    if (!graph_.proves(condition)) {
      throw CompileError("no proof of {}, so perhaps {}", to_string(condition), message.render({}));
    }
  }

 private:
  const Graph& graph_;
};

}  // namespace

Digest Data::digest() const {
  if (!digest_) digest_ = supple::digest(bytes_.span());
  return *digest_;
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    throw CompileError("dimension {} is out of range for a tensor of rank {}", axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Size Value::size(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

Axes Node::axes(int slot) const {
  Axes result;
  for (const Size size : attributes[slot]) {
    result.push_back(static_cast<int>(std::clamp<int64_t>(size.value(), -1, kMaxRank)));
  }
  return result;
}

std::unique_ptr<Graph> Graph::successor() const {
  auto next = std::make_unique<Graph>();
  next->symbols_ = symbols_;
  next->checks_ = checks_;
  next->facts_ = facts_;
  next->needs_contiguous_inputs = needs_contiguous_inputs;
  next->state_inputs = state_inputs;
  next->trusting_ = true;
  next->family_ = family_;
  next->depth_ = depth_;
  next->inherited_ = inherited_;
  return next;
}

std::shared_ptr<Graph> Graph::nested() {
  if (depth_ == kMaxRegionDepth)
    throw CompileError("branches and loops are nested more than {} deep", kMaxRegionDepth);
  auto region = std::make_shared<Graph>();
  region->symbols_ = symbols_;
  region->facts_ = facts_;
  region->example_ = example_;
  region->observer = observer;
  region->location_ = location_;
  region->family_ = family_;
  region->outer_ = this;
  region->depth_ = depth_ + 1;
  region->inherited_ = symbols_.size();
  return region;
}

Value Graph::import(Value value) {
  if (value->graph == this) return value;
  if (outer_ == nullptr) throw CompileError("a value of a branch or a loop is used outside it");
  value = outer_->import(value);
  if (const auto found = imports_.find(&*value); found != imports_.end()) return found->second;
  if (!needs_no_input(value)) return imports_[&*value] = add_parameter(value, value.shape());
  Node twin = *value;
  for (Value& operand : twin.operands) operand = import(operand);
  return imports_[&*value] = add(std::move(twin));
}

Value Graph::add_parameter(Value operand, const Shape& declared) {
  imported_.push_back(operand);
  return add({.op = Op::Input, .attributes = {declared}, .dtype = operand.dtype()});
}

bool Graph::is_own(Size symbol) const {
  return std::ranges::count(own_symbols(), symbol.name(), &Size::name) > 0;
}

std::optional<int64_t> Graph::observed_value(Size size) const {
  const std::optional<int64_t> known = example_value(size);
  if (known || !observer) return known;
  SymbolValues values = observer(size);
  values.insert(example_.begin(), example_.end());
  return evaluate(size, values);
}

int64_t Graph::pin(Size size) {
  size = simplify(size);
  const std::optional<int64_t> value = observed_value(size);
  if (!value)
    throw CompileError("the value of {} is needed as a fixed number, but it changes within a call",
                       to_string(size));
  assume(eq(size, *value), "a number that the model takes as fixed differs from the example's");
  return *value;
}

Sizes Graph::simplify(Sizes sizes) const {
  for (Size& size : sizes) size = simplify(size);
  return sizes;
}

void Graph::simplify_sizes(Node& node) const {
  node.shape = simplify(std::move(node.shape));
  if (has(node.op, kBindsSymbols)) return;
  for (Sizes& attribute : node.attributes) attribute = simplify(std::move(attribute));
}

Value Graph::add(Node node) {
  node.graph = this;
  simplify_sizes(node);
  apply_rule(node, *this);
  simplify_sizes(node);  // The rule may have taught us more.
  const uint64_t hash = node_hash(node);
  if (!has(node.op, kBindsSymbols)) {
    for (auto [at, end] = by_hash_.equal_range(hash); at != end; ++at) {
      if (same_node(*at->second, node)) return Value(at->second);
    }
  }
  node.id = static_cast<int>(nodes_.size());
  node.location = location_;
  const Value value(&nodes_.emplace_back(std::move(node)));
  by_hash_.emplace(hash, &*value);
  if (value.is(Op::Input)) inputs_.push_back(value);
  if (value.is(Op::ReadSize))
    symbols_read_.emplace(value.operand(0)->id, value->attributes[attribute::kDeclared][0]);
  return value;
}

std::optional<Size> Graph::symbol_read_from(Value scalar) const {
  const auto found = symbols_read_.find(scalar->id);
  return found == symbols_read_.end() ? std::nullopt : std::optional(found->second);
}

Size Graph::new_symbol(std::string_view name, Interval bounds, std::optional<int64_t> example) {
  std::string stem = to_symbol_name(name);
  // These are the names of loop indices and axis variables.
  if (stem.size() > 1 && stem[0] == 'i' &&
      stem.find_first_not_of("0123456789", 1) == std::string::npos) {
    stem = "_" + stem;
  }
  std::string unique = stem;
  std::unordered_set<std::string>& taken = family_->symbol_names;
  for (size_t suffix = taken.size(); taken.contains(unique); ++suffix) {
    unique = fmt::format("{}_{}", stem, suffix);
  }
  const Size symbol = Size::symbol(unique, bounds);
  if (symbol.is_constant()) return symbol;
  symbols_.push_back(symbol);
  taken.insert(unique);
  facts_.declare(symbol);
  if (example) example_[unique] = *example;
  return symbol;
}

void Graph::add_requirement(Size condition, Message message) {
  if (!trusting_) add_check({Check::Kind::Requirement, condition, std::move(message), location()});
}

void Graph::add_check(Check check) {
  const std::optional<bool> known = facts_.decide(check.condition);
  if (known == true) return;
  // The example may not run a region at all.
  if (known == false || (!is_region() && example_value(check.condition) == 0)) {
    throw CompileError(check.message.render(example_));
  }
  check.condition = simplify(check.condition);
  if (check.condition.is(SizeOp::And)) {
    for (const Size part : check.condition.operands())
      add_check({check.kind, part, check.message, check.location});
    return;
  }
  for (const Size bound : facts_.consequences(check.condition)) {
    add_check({check.kind, bound, check.message, check.location});
  }
  check.condition = simplify(check.condition);
  if (check.condition == 1) return;
  checks_.push_back(check);
  if (facts_.learn(check.condition)) simplify_nodes();
}

void Graph::simplify_nodes() {
  std::vector<bool> changed;
  by_hash_.clear();
  for (Node& node : nodes_) {
    const Shape before = node.shape;
    simplify_sizes(node);
    by_hash_.emplace(node_hash(node), &node);
    changed.push_back(node.shape != before);
  }
  // Simpler sizes can hide a proof: once min(n, 1) is 1, nothing shows that such a slice fits in n.
  // Stating the rules that have alternatives again keeps the graph verifiable.
  for (const Node& node : nodes_) {
    if (node.op != Op::Slice && node.op != Op::Gather && node.op != Op::Broadcast) continue;
    if (!changed[node.id] && !changed[node.operands[0]->id]) continue;
    Node again = node;
    apply_rule(again, *this);
  }
}

void Graph::set_location(std::string location) {
  location_ = std::make_shared<const std::string>(std::move(location));
}

Values Graph::live_nodes() const {
  std::vector<bool> live(nodes_.size());
  for (const Output& output : outputs) live[output.value->id] = true;
  Values result;
  for (size_t id = nodes_.size(); id-- > 0;) {
    const Node& node = nodes_[id];
    if (!live[id] && !has(node.op, kBindsSymbols)) continue;
    for (const Value operand : node.operands) live[operand->id] = true;
    result.emplace_back(&node);
  }
  std::ranges::reverse(result);
  return result;
}

Sizes symbols_bound_by(const Node& node) {
  if (node.op == Op::Result) return node.attributes[attribute::kBinds];
  Sizes symbols;
  if (node.op != Op::Input && node.op != Op::ReadSize) return symbols;
  std::ranges::copy_if(
      node.attributes[attribute::kDeclared], std::back_inserter(symbols),
      [&](Size size) { return size.kind() == Size::Kind::Symbol && node.graph->is_own(size); });
  return symbols;
}

NodeMap<bool> constant_nodes(const Graph& graph) {
  NodeMap<bool> constant(graph);
  for (const Value value : graph.live_nodes()) {
    constant[value] =
        !has(value->op, kBindsSymbols) && !value.is(Op::Seed) && !has_symbols(value.shape()) &&
        std::ranges::none_of(value->attributes, has_symbols) &&
        std::ranges::all_of(value->operands, [&](Value operand) { return constant[operand]; });
  }
  return constant;
}

void verify(const Graph& graph) {
  Proofs proofs(graph);
  for (const Value value : graph.live_nodes()) {
    for (const auto& region : value->regions) verify(*region);
    try {
      for (const Value operand : value->operands) {
        if (operand->graph != &graph || operand->id >= value->id) {
          throw CompileError("an operand is not defined before it");
        }
      }
      Node again = *value;
      apply_rule(again, proofs);
      const auto equal = [&](Size a, Size b) { return graph.proves(eq(a, b)); };
      if (again.dtype != value.dtype() || !std::ranges::equal(again.shape, value.shape(), equal)) {
        throw CompileError("its type is {}, but its rule gives {}",
                           type_text(value.dtype(), value.shape()),
                           type_text(again.dtype, again.shape));
      }
    } catch (const CompileError& error) {
      throw InternalError("{} (from {}) is invalid: {}", info(value->op).name,
                          value->location ? *value->location : "nowhere", error.what());
    }
  }
}

std::string type_text(DType dtype, const Shape& shape) {
  return fmt::format("{}{}", name(dtype), to_string(shape));
}

}  // namespace supple
