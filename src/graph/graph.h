#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <functional>
#include <span>
#include <unordered_set>
#include "base/bytes.h"
#include "base/dtype.h"
#include "graph/message.h"
#include "graph/op.h"
#include "size/facts.h"

namespace supple {

class Graph;
using Shape = Sizes;
using Axes = std::vector<int>;

inline constexpr int kMaxRank = 32, kMaxRegionDepth = 64;

/// The elements of a constant, dense and row-major.
class Data {
 public:
  /// Borrowed bytes belong to the user's model, so a module must copy them to keep them.
  explicit Data(Bytes bytes, bool borrowed = false)
      : bytes_(std::move(bytes)), borrowed_(borrowed) {}

  const Bytes& bytes() const { return bytes_; }
  bool borrowed() const { return borrowed_; }
  /// Computed once, on first use.
  Digest digest() const;

 private:
  Bytes bytes_;
  bool borrowed_;
  mutable std::optional<Digest> digest_;
};

/// The result of a node: a tensor. It is a handle, valid as long as its graph.
class Value {
 public:
  Value() = default;
  explicit Value(const Node* node) : node_(node) {}

  const Node* operator->() const { return node_; }
  const Node& operator*() const { return *node_; }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Value&) const = default;

  Graph& graph() const;
  bool is(Op op) const;
  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  /// A negative axis counts from the end. Throws CompileError if there is no such axis.
  Size size(int64_t axis) const;
  Size count() const { return product(shape()); }
  Value operand(size_t position) const;

 private:
  const Node* node_ = nullptr;
};

using Values = std::vector<Value>;

/// One operation and its one result. A branch or a loop gives its results through Result nodes.
struct Node {
  Op op = Op::Constant;
  Values operands{};
  std::vector<Sizes> attributes{};
  DType dtype = DType::F32;
  Shape shape{};
  std::shared_ptr<const Data> data{};  // of a Constant
  std::string name{};                  // of an Input
  std::vector<std::shared_ptr<const Graph>> regions{};
  /// The user's operator and its source line or node name.
  std::shared_ptr<const std::string> location{};
  Graph* graph = nullptr;
  int id = 0;  // its position in the graph; operands come first

  Axes axes(int slot) const;
  int64_t integer(int slot) const { return attributes[slot].at(0).value(); }
  Op combiner() const { return static_cast<Op>(integer(attribute::kCombiner)); }
};

inline Graph& Value::graph() const { return *node_->graph; }
inline bool Value::is(Op op) const { return node_->op == op; }
inline DType Value::dtype() const { return node_->dtype; }
inline const Shape& Value::shape() const { return node_->shape; }
inline Value Value::operand(size_t position) const { return node_->operands[position]; }

/// Turns a possibly negative axis into one in [0, rank), or throws CompileError.
int normalize_axis(int64_t axis, int rank);

/// Something to test at run time, before anything that relies on it.
struct Check {
  enum class Kind : uint8_t {
    Requirement,  // the model itself fails without it
    Assumption,   // only this compilation does; another variant may serve
  };
  Kind kind = Kind::Requirement;
  /// Simplified by the checks before it, so checks must run in order.
  Size condition;
  Message message;
  std::string location;
};

struct Output {
  Value value;
  std::string name;
  /// If not negative, the value is the new content of this input, and is not returned.
  int updates_input = -1;
};

/// A pure SSA program over tensors of symbolic shape, with the checks that make it valid.
/// `builder.h` has a function for each primitive.
class Graph : public Conditions {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// A graph for a pass to fill: it has this one's symbols and checks, no nodes, and takes the
  /// conditions of new nodes on trust.
  std::unique_ptr<Graph> successor() const;

  /// A region of this graph. It has this one's symbols and facts, and checks of its own.
  std::shared_ptr<Graph> nested();
  bool is_region() const { return depth_ > 0; }
  /// Only while a region is being built.
  Graph* outer() const { return outer_; }
  /// Makes a value of an enclosing graph available here. Constants are repeated, so that passes
  /// see them, and anything else becomes an input.
  Value import(Value value);
  /// A region's input, and the outer graph's value for each of those.
  Value add_parameter(Value operand, const Shape& declared);
  const Values& imported() const { return imported_; }
  /// Whether the symbol is this graph's, rather than an enclosing one's.
  bool is_own(Size symbol) const;
  std::span<const Size> own_symbols() const { return std::span(symbols_).subspan(inherited_); }

  /// Applies the shape rule, and returns an equal node if there already is one.
  Value add(Node node);
  /// A symbol with a name like `name` that nothing else has.
  Size new_symbol(std::string_view name, Interval bounds = {0, INT64_MAX},
                  std::optional<int64_t> example = std::nullopt);

  /// The symbol that a ReadSize has bound to this scalar, if any has.
  std::optional<Size> symbol_read_from(Value scalar) const;

  /// Throws CompileError if the condition is false for the example, or always.
  void add_check(Check check);
  /// Adds a check that nothing will rely on, and so one that `withdraw_check` can remove.
  void add_provisional_check(Check check) { checks_.push_back(std::move(check)); }
  void withdraw_check(size_t position) {
    checks_.erase(checks_.begin() + static_cast<ptrdiff_t>(position));
  }
  template <class... Parts>
  void assume(Size condition, const Parts&... message) {
    add_check({Check::Kind::Assumption, condition, Message::of(message...), location()});
  }

  Size simplify(Size size) const { return facts_.simplify(size); }
  Sizes simplify(Sizes sizes) const;
  bool proves(Size condition) const { return condition == 1 || facts_.proves(condition); }
  /// The value that the example inputs give it, if there are any.
  std::optional<int64_t> example_value(Size size) const { return evaluate(size, example_); }
  /// The same, but for a size that comes from data it asks the `observer`, which may be slow.
  std::optional<int64_t> observed_value(Size size) const;
  /// That value, with a check that later calls have it too.
  int64_t pin(Size size);

  /// A number that no other random operation has.
  int64_t next_random_stream() { return family_->random_streams++; }

  /// New nodes and checks are attributed to the current location.
  void set_location(std::string location);
  void set_location(const Node& like) { location_ = like.location; }
  std::string location() const { return location_ ? *location_ : ""; }

  /// The nodes that an output or an effect needs, operands first.
  Values live_nodes() const;
  /// One more than the largest node id.
  size_t node_count() const { return nodes_.size(); }
  const Values& inputs() const { return inputs_; }
  const Sizes& symbols() const { return symbols_; }
  const std::vector<Check>& checks() const { return checks_; }
  const Facts& facts() const { return facts_; }

  std::vector<Output> outputs;
  /// Set when what the model computes depends on how its inputs lie in memory.
  bool needs_contiguous_inputs = false;
  /// How many of the inputs, at the end, the model itself keeps from call to call.
  int state_inputs = 0;
  /// Gives the example's values of the symbols that have been read from data.
  std::function<const SymbolValues&(Size wanted)> observer;
  /// In the body of a loop that is being built, the symbol that counts its trips.
  std::optional<Size> counter;

 protected:
  void add_requirement(Size condition, Message message) override;

 private:
  void simplify_sizes(Node& node) const;
  /// Brings every node up to date with the facts.
  void simplify_nodes();

  std::deque<Node> nodes_;
  std::unordered_multimap<uint64_t, const Node*> by_hash_;
  Values inputs_;
  std::unordered_map<int, Size> symbols_read_;  // by the scalar's id
  Sizes symbols_;
  std::vector<Check> checks_;
  Facts facts_;
  SymbolValues example_;
  std::shared_ptr<const std::string> location_;
  bool trusting_ = false;
  /// What a graph shares with its regions.
  struct Family {
    std::unordered_set<std::string> symbol_names;
    int64_t random_streams = 0;
  };
  std::shared_ptr<Family> family_ = std::make_shared<Family>();
  Graph* outer_ = nullptr;
  int depth_ = 0;
  size_t inherited_ = 0;  // how many of the symbols
  Values imported_;
  std::unordered_map<const Node*, Value> imports_;
};

/// Holds something for each node of one graph.
template <class T>
class NodeMap {
 public:
  explicit NodeMap(const Graph& graph) : items_(graph.node_count()) {}
  T& operator[](Value value) { return items_[value->id]; }
  const T& operator[](Value value) const { return items_[value->id]; }

 private:
  std::deque<T> items_;
};

/// The symbols that get their values at this node.
Sizes symbols_bound_by(const Node& node);

/// Marks the nodes that depend on no input and no symbol, and so can be computed while compiling.
NodeMap<bool> constant_nodes(const Graph& graph);

/// Throws InternalError unless every node obeys its shape rule, by proof.
void verify(const Graph& graph);

/// Like f32[batch, 384].
std::string type_text(DType dtype, const Shape& shape);

}  // namespace supple
