#include "size/size.h"

#include <array>
#include <mutex>
#include <unordered_set>

#include "size/bounds.h"
#include "size/polynomial.h"
#include "size/rules.h"

namespace supple {
namespace {

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return (hash ^ (hash >> 29)) + 0x632be59bd9b4e019;
}

bool is_variable(const SizeNode& node) {
  return node.kind == Size::Kind::Symbol || node.kind == Size::Kind::Index;
}

/// The structural hash is the same for all variables of one name, such as every loop's `i0`, and
/// so for all that is built on them. The table must tell these apart, or it slows as it fills.
struct NodeHash {
  size_t operator()(const SizeNode& node) const {
    uint64_t hash = node.hash;
    const auto absorb = [&](Size part) {
      hash = mix(hash, part.is_constant() ? part.value() : std::bit_cast<intptr_t>(part.node()));
    };
    if (node.kind == Size::Kind::Symbol) hash = mix(mix(hash, node.bounds.low), node.bounds.high);
    std::ranges::for_each(node.operands, absorb);
    for (const Monomial& term : node.terms) std::ranges::for_each(term.atoms, absorb);
    return hash;
  }
};

struct NodeEqual {
  bool operator()(const SizeNode& a, const SizeNode& b) const {
    return a.kind == b.kind && a.op == b.op && a.name == b.name && a.operands == b.operands &&
           a.terms == b.terms && (a.kind != Size::Kind::Symbol || a.bounds == b.bounds);
  }
};

uint64_t structural_hash(const SizeNode& node) {
  uint64_t hash = mix(static_cast<uint64_t>(node.kind), static_cast<uint64_t>(node.op));
  for (const char letter : node.name) hash = mix(hash, letter);
  // A variable's place in the order must not depend on its bounds, or equal kernels would differ.
  if (is_variable(node)) return hash;
  for (const Size operand : node.operands) hash = mix(hash, operand.hash());
  for (const Monomial& term : node.terms) {
    hash = mix(hash, term.coefficient);
    for (const Size atom : term.atoms) hash = mix(hash, atom.hash());
  }
  return hash;
}

void summarize_parts(SizeNode& node) {
  const auto absorb = [&](Size part) {
    if (part.is_constant()) return;
    node.has_index |= part.has_index();
    node.depth = std::max(node.depth, part.node()->depth + 1);
    for (const Size variable : part.variables()) {
      if (std::ranges::find(node.variables, variable) == node.variables.end()) {
        node.variables.push_back(variable);
      }
    }
  };
  node.has_index = node.kind == Size::Kind::Index;
  if (is_variable(node)) return;
  std::ranges::for_each(node.operands, absorb);
  for (const Monomial& term : node.terms) std::ranges::for_each(term.atoms, absorb);
}

std::optional<Size> rewrite(SizeOp op, std::span<const Size> operands) {
  for (const Rule& rule : rules()) {
    if (rule.op != op) continue;
    try {
      if (std::optional<Size> result = rule.apply(operands)) return result;
    } catch (const CompileError&) {
      continue;  // The rule's result is too large, but the size as it stands may not be.
    }
  }
  return std::nullopt;
}

bool is_commutative(SizeOp op) {
  return op == SizeOp::Min || op == SizeOp::Max || op == SizeOp::And || op == SizeOp::Or;
}

class Substitution {
 public:
  explicit Substitution(const SizeMap<Size>& replacements) : replacements_(replacements) {}

  Size operator()(Size size) {
    if (size.is_constant()) return size;
    if (const auto found = replacements_.find(size); found != replacements_.end())
      return found->second;
    if (is_variable(*size.node())) return size;
    if (const auto found = done_.find(size); found != done_.end()) return found->second;
    const Size result = size.kind() == Size::Kind::Apply ? operation(size) : polynomial(size);
    return done_[size] = result;
  }

 private:
  Size operation(Size size) {
    Sizes operands;
    for (const Size operand : size.operands()) operands.push_back((*this)(operand));
    if (std::ranges::equal(operands, size.operands())) return size;
    const Size result = Size::apply(size.op(), operands);
    const auto found = replacements_.find(result);
    return found == replacements_.end() ? result : found->second;
  }

  Size polynomial(Size size) {
    if (std::ranges::all_of(atoms_of(size), [&](Size atom) { return (*this)(atom) == atom; }))
      return size;
    Size total = 0;
    for (const Monomial& term : size.node()->terms) {
      Size value = term.coefficient;
      for (const Size atom : term.atoms) value = value * (*this)(atom);
      total = total + value;
    }
    return total;
  }

  const SizeMap<Size>& replacements_;
  SizeMap<Size> done_;
};

std::optional<int64_t> evaluate(Size size, const SymbolValues& values,
                                SizeMap<std::optional<int64_t>>& done) {
  if (size.is_constant()) return size.value();
  if (is_variable(*size.node())) {
    const auto found = values.find(size.name());
    return found == values.end() ? std::nullopt : std::optional(found->second);
  }
  if (const auto found = done.find(size); found != done.end()) return found->second;
  const auto combine = [](SizeOp op, std::optional<int64_t> a, std::optional<int64_t> b = 0,
                          std::optional<int64_t> c = 0) {
    return a && b && c ? apply(op, *a, *b, *c) : std::nullopt;
  };
  if (size.kind() == Size::Kind::Apply) {
    std::array<std::optional<int64_t>, 3> operands = {0, 0, 0};
    for (size_t i = 0; i < size.operands().size(); ++i) {
      operands[i] = evaluate(size.operands()[i], values, done);
    }
    return done[size] = combine(size.op(), operands[0], operands[1], operands[2]);
  }
  std::optional<int64_t> total = 0;
  for (const Monomial& term : size.node()->terms) {
    std::optional<int64_t> value = term.coefficient;
    for (const Size atom : term.atoms)
      value = combine(SizeOp::Mul, value, evaluate(atom, values, done));
    total = combine(SizeOp::Add, total, value);
  }
  return done[size] = total;
}

}  // namespace

Size intern(SizeNode node) {
  // Nodes are never freed. Symbols are interned by name, so compiling again adds nothing.
  static auto* const table = new std::unordered_set<SizeNode, NodeHash, NodeEqual>;
  static std::mutex mutex;
  node.hash = structural_hash(node);
  const std::scoped_lock lock(mutex);
  if (const auto found = table->find(node); found != table->end()) return Size(*found);
  summarize_parts(node);
  // Whatever walks a size recurses, and must not run out of stack.
  constexpr int kMaxDepth = 1000;
  if (node.depth > kMaxDepth) throw CompileError("a size is nested over {} deep", kMaxDepth);
  if (node.kind != Size::Kind::Symbol) node.bounds = bounds_of(node);
  auto& stored = const_cast<SizeNode&>(*table->insert(std::move(node)).first);
  if (is_variable(stored)) stored.variables = {Size(stored)};
  return Size(stored);
}

Size Size::symbol(std::string_view name, Interval bounds) {
  if (bounds.low == bounds.high) return bounds.low;
  return intern({.kind = Kind::Symbol, .name = std::string(name), .bounds = bounds});
}

Size Size::index(std::string_view name, Size extent) {
  return intern({.kind = Kind::Index, .name = std::string(name), .operands = {extent}});
}

Size Size::apply(SizeOp op, std::span<const Size> operands) {
  if (op == SizeOp::Add) return operands[0] + operands[1];
  if (op == SizeOp::Mul) return operands[0] * operands[1];
  if (std::ranges::all_of(operands, &Size::is_constant)) {
    const auto at = [&](size_t i) { return i < operands.size() ? operands[i].value() : 0; };
    if (const std::optional<int64_t> result = supple::apply(op, at(0), at(1), at(2)))
      return *result;
    throw CompileError("arithmetic on the sizes {} overflows 64 bits", to_string(operands));
  }
  if (const std::optional<Size> result = rewrite(op, operands)) return *result;
  Sizes ordered(operands.begin(), operands.end());
  if (is_commutative(op)) {
    const auto key = [](Size size) { return std::pair(size.is_constant(), size.hash()); };
    if (key(ordered[1]) < key(ordered[0])) std::swap(ordered[0], ordered[1]);
  }
  const Size result = intern({.kind = Kind::Apply, .op = op, .operands = std::move(ordered)});
  const auto [low, high] = result.bounds();
  return low == high && low != INT64_MIN && high != INT64_MAX ? low : result;
}

Size::Kind Size::kind() const { return is_constant() ? Kind::Constant : node_->kind; }
const std::string& Size::name() const { return node_->name; }
SizeOp Size::op() const { return node_->op; }
bool Size::has_index() const { return !is_constant() && node_->has_index; }
uint64_t Size::hash() const { return is_constant() ? mix(0, value_) : node_->hash; }
Interval Size::bounds() const { return is_constant() ? Interval{value_, value_} : node_->bounds; }

int64_t Size::value() const {
  if (!is_constant())
    throw CompileError("needs a fixed size where the model has {}", to_string(*this));
  return value_;
}

std::span<const Size> Size::operands() const {
  return is_constant() ? std::span<const Size>() : node_->operands;
}

std::span<const Size> Size::variables() const {
  return is_constant() ? std::span<const Size>() : node_->variables;
}

bool Size::mentions(Size variable) const {
  const std::span<const Size> all = variables();
  return std::ranges::find(all, variable) != all.end();
}

Size operator+(Size a, Size b) {
  if (a == 0) return b;
  if (b == 0) return a;
  if (const std::optional<Size> result = rewrite(SizeOp::Add, std::array{a, b})) return *result;
  return sum_of(concatenate(terms_of(a), terms_of(b)));
}

Size operator*(Size a, Size b) {
  if (a == 1) return b;
  if (b == 1) return a;
  return sum_of(multiply(terms_of(a), terms_of(b)));
}

Size negate(Size condition) { return Size::apply(SizeOp::IsZero, {condition}); }

Size product(std::span<const Size> sizes) {
  Size result = 1;
  for (const Size size : sizes) result = result * size;
  return result;
}

Size substitute(Size size, const SizeMap<Size>& replacements) {
  return replacements.empty() ? size : Substitution(replacements)(size);
}

std::optional<int64_t> evaluate(Size size, const SymbolValues& values) {
  SizeMap<std::optional<int64_t>> done;
  return evaluate(size, values, done);
}

int64_t typical_value(Size size) {
  constexpr int64_t kTypicalSize = 64;
  SymbolValues values;
  for (const Size symbol : size.variables()) {
    values[symbol.name()] = std::clamp(kTypicalSize, symbol.bounds().low, symbol.bounds().high);
  }
  return evaluate(size, values).value_or(INT64_MAX);
}

std::optional<Size> stride_along(Size size, Size index) {
  const auto [factor, rest] = factor_out(size, index);
  if (factor.mentions(index) || rest.mentions(index)) return std::nullopt;
  return factor;
}

}  // namespace supple
