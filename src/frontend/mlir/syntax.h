#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/dtype.h"

/// MLIR text as a tree, with no knowledge of any dialect but the built-in one.
namespace supple::mlir {

inline constexpr int64_t kDynamic = -1;

struct Type {
  /// Like "f32", "tensor" or "!torch.vtensor". It is empty for a function's type.
  std::string name{};
  /// If the type gives a rank. A size may be kDynamic.
  std::optional<std::vector<int64_t>> shape{};
  /// What is between the angle brackets, such as the element type, or what a function takes.
  std::vector<Type> parameters{};
  std::vector<Type> results{};

  /// It has none if it has no rank.
  std::vector<int64_t> sizes() const { return shape.value_or(std::vector<int64_t>()); }
  /// The name of the first parameter, if there is one.
  std::string_view element() const {
    return parameters.empty() ? std::string_view() : parameters[0].name;
  }
};

struct Attribute {
  enum class Kind : uint8_t {
    Word,    // `true`, a keyword, or nothing at all
    Number,  // `text` is as written
    String,
    Symbol,      // @text
    List,        // also array<i64: ...>
    Dictionary,  // its `items` have names
    Dense,       // `data` has every element of `type`, or one that stands for all
    Resource,    // `text` is the key of the elements of `type`
    Type,
    Opaque,  // like affine_map<...> or #dialect.thing<...>, with all of it in `text`
  };
  Kind kind = Kind::Word;
  std::string name{}, text{};
  Type type{};
  std::vector<Attribute> items{};
  Bytes data{};
  size_t position = 0;

  /// The item of a dictionary, or null.
  const Attribute* find(std::string_view key) const;
  /// Whether a number has a float's type, or is written as only a float is.
  bool is_real() const;
  /// These throw CompileError if it is something else. A bool is 0 or 1.
  int64_t integer() const;
  double real() const;
};

/// What `loc(...)` says, which is the innermost place of a call or the first of a fusion.
struct Location {
  enum class Kind : uint8_t { Name, Line, Alias };
  Kind kind = Kind::Name;
  std::string text{};
};

/// A position in `Module::values`.
using ValueId = size_t;

struct ValueInfo {
  std::string name;  // with its %
  Type type{};       // as declared, where the text declares it
  Location location{};
  bool is_used = false;
};

struct Operation;

/// It has one block.
struct Region {
  std::vector<ValueId> arguments;
  std::vector<Operation> operations;
};

/// A custom form is read without its grammar: its values become operands, its `key = value` pairs
/// and dictionaries become attributes, and any other literal or keyword is left in `positional`.
struct Operation {
  std::string name;
  std::vector<ValueId> operands, results;
  Attribute attributes{.kind = Attribute::Kind::Dictionary};
  std::vector<Attribute> positional;
  std::vector<Region> regions;
  Location location;
  size_t line = 0;

  /// The attribute that the generic form calls `key`, and the custom form writes first, or null.
  const Attribute* find(std::string_view key) const;
  /// The same, but throws CompileError.
  const Attribute& get(std::string_view key) const;
};

struct Module {
  Bytes text;
  std::string source_name;
  /// The operations at the top of the file.
  Region top;
  std::vector<ValueInfo> values;
  std::map<std::string, Location, std::less<>> locations;
  std::map<std::string, Bytes, std::less<>> resources;
  /// Those that have a body, by their names.
  std::map<std::string, const Operation*, std::less<>> functions;

  Location resolve(Location location) const;
  /// Like "model.mlir:12 (net.py:30)".
  std::string place_of(const Operation& operation) const;
  /// The function of that name, or with no name the one that the file is for.
  const Operation& entry(std::string_view name) const;
  const Operation& callee(const Operation& call) const;
  /// The arguments' names in the original model if locations give them, and otherwise their own.
  std::vector<std::string> argument_names(const Region& region) const;
  /// Every element of a Dense or a Resource, row-major, each in a whole number of bytes.
  Bytes elements(const Attribute& attribute) const;
  /// Visits the operations in a function, its regions and all that it calls, each once.
  void walk(const Operation& function, const std::function<void(const Operation&)>& visit) const;

  /// Shows the line and a caret.
  [[noreturn]] void fail_at(size_t position, std::string_view problem) const;

  /// What is left of the limit on the memory that constants written as one value may fill.
  mutable size_t splat_bytes_left = size_t{1} << 31;
};

/// Throws SyntaxError.
std::unique_ptr<const Module> parse_module(const Bytes& text, const std::string& source_name);

}  // namespace supple::mlir
