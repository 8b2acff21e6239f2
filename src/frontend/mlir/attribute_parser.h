#pragma once

#include "base/scanner.h"
#include "frontend/mlir/elements.h"
#include "frontend/mlir/syntax.h"

namespace supple::mlir {

/// Reads all that is not an operation: types, attributes, locations, aliases and resources.
class AttributeParser {
 public:
  explicit AttributeParser(Module& module);

  Type type();
  /// Types between parentheses, or else one.
  std::vector<Type> type_group();
  /// A number or a string may be followed by `: type`, unless the colon belongs to an operation.
  Attribute attribute(bool may_have_type = true);
  /// Adds the entries of `{...}`.
  void dictionary(Attribute& into);
  /// Reads `loc(...)` if it comes next.
  Location optional_location();
  /// `#name = ...` or `!name = ...`
  void alias_definition();
  /// What follows `{-#`.
  void resources();

  /// The name that comes next, if one does, which is not taken.
  std::string_view next_name();
  /// Takes a sigil, such as % or ^, and the name after it.
  std::string_view sigil_name();
  /// Whether `test` holds of what comes next. Nothing is taken.
  template <class Test>
  bool lookahead(Test test) {
    const size_t start = scanner.position();
    const bool holds = test();
    scanner.seek(start);
    return holds;
  }
  /// Reads items, with commas between them, and then `end`.
  template <class Item>
  void list_until(std::string_view end, Item item) {
    if (scanner.accept(end)) return;
    do {
      item();
    } while (scanner.accept(","));
    if (!scanner.accept(end)) scanner.fail(fmt::format("expected ',' or '{}'", end));
  }
  std::string name_or_string();

  /// One level of nesting, for as long as it lives.
  class Nested {
   public:
    explicit Nested(AttributeParser& parser);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --parser_.depth_; }

   private:
    AttributeParser& parser_;
  };

  Scanner scanner;

 private:
  struct Alias {
    Attribute value;
    size_t nodes;
  };

  std::optional<std::vector<int64_t>> shape();
  /// Skips to just after the `>` that closes the open `<`.
  void skip_to_closing_angle();
  /// Takes the use of an alias, if one comes next.
  const Attribute* alias_use();
  void list(Attribute& into);
  void elements(Attribute& into);
  void dense_values(std::string& bytes, std::span<const int64_t> shape, const ElementType& type);
  Bytes hexadecimal_string();
  Location location();

  Module& module_;
  std::map<std::string_view, Alias> aliases_;
  int depth_ = 0;
  size_t nodes_ = 0;  // types and attributes so far, with those that aliases stand for
};

}  // namespace supple::mlir
