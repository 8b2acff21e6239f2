#include <algorithm>
#include <unordered_map>

#include "frontend/mlir/attribute_parser.h"

namespace supple::mlir {
namespace {

/// The built-in and `func` operations that are written without their dialect.
std::string full_name(std::string_view name) {
  if (name == "module") return "builtin.module";
  return name == "return" || name == "call" ? "func." + std::string(name) : std::string(name);
}

bool is_operation_name(std::string_view name) {
  return full_name(name).find('.') != std::string::npos;
}

class Parser : AttributeParser {
 public:
  explicit Parser(Module& module)
      : AttributeParser(module),
        module_(module),
        text_(scanner.rest()),
        start_(scanner.position()) {
    const std::string_view all = module.text.text();
    line_end_ = all.find('\n') == std::string_view::npos ? '\r' : '\n';
    line_ = 1 + std::count(all.begin(), text_.begin(), line_end_);
    counted_ = start_;
  }

  void file() {
    while (!scanner.at_end()) {
      if (scanner.accept("{-#")) {
        resources();
      } else if (scanner.peek('#') || scanner.peek('!')) {
        alias_definition();
      } else {
        module_.top.operations.push_back(operation());
      }
    }
    find_functions(module_.top);
  }

 private:
  /// `%name`, or `%name:count`.
  struct Group {
    std::string_view name;
    size_t count = 1, position = 0;
    Type type{};
    Location location{};
  };
  struct Defined {
    ValueId first;
    size_t count;
  };
  /// What is gathered on the way through one operation.
  struct Pending {
    Operation operation;
    std::vector<Group> arguments;  // of its next region
    std::vector<Type> result_types;
    bool has_types = false;
  };

  void find_functions(const Region& region) {
    for (const Operation& each : region.operations) {
      if (each.regions.empty()) continue;
      if (each.name == "builtin.module") find_functions(each.regions[0]);
      const Attribute* name = each.attributes.find("sym_name");
      const auto symbol =
          std::ranges::find(each.positional, Attribute::Kind::Symbol, &Attribute::kind);
      if (symbol != each.positional.end()) name = &*symbol;
      if (!each.name.ends_with(".func") || name == nullptr || each.regions[0].operations.empty())
        continue;
      if (!module_.functions.emplace(name->text, &each).second)
        scanner.fail_at(name->position,
                        fmt::format("the function '{}' is defined twice", name->text));
    }
  }

  size_t current_line() {
    const std::string_view passed = text_.substr(counted_ - start_, scanner.position() - counted_);
    counted_ += passed.size();
    return line_ += std::ranges::count(passed, line_end_);
  }

  void define(const Group& group, std::vector<ValueId>& into) {
    if (!visible_.emplace(group.name, Defined{module_.values.size(), group.count}).second)
      scanner.fail_at(group.position, fmt::format("{} is defined twice", group.name));
    defined_.push_back(group.name);
    for (size_t i = 0; i < group.count; ++i) {
      into.push_back(module_.values.size());
      module_.values.push_back(
          {group.count == 1 ? std::string(group.name) : fmt::format("{}#{}", group.name, i),
           group.type, group.location});
    }
  }

  Group group() {
    const size_t position = scanner.position();
    if (!scanner.peek('%')) scanner.fail("expected a value, like %0");
    return {.name = sigil_name(), .position = position};
  }

  ValueId use() {
    const Group used = group();
    const auto found = visible_.find(used.name);
    if (found == visible_.end())
      scanner.fail_at(used.position, fmt::format("{} is not defined", used.name));
    const bool has_number = lookahead([&] { return scanner.accept("#") && scanner.peek_digit(); });
    const auto number =
        static_cast<size_t>(has_number && scanner.accept("#") ? scanner.integer() : 0);
    if (number >= found->second.count)
      scanner.fail_at(used.position,
                      fmt::format("{} has only {} results", used.name, found->second.count));
    module_.values[found->second.first + number].is_used = true;
    return found->second.first + number;
  }

  /// `%name: type {attributes} loc(...)`
  Group argument() {
    Group result = group();
    scanner.expect(":");
    result.type = type();
    if (Attribute unused; scanner.peek('{')) dictionary(unused);
    result.location = optional_location();
    return result;
  }

  Region region(std::vector<Group> arguments) {
    const Nested level(*this);
    const size_t start = scanner.position(), outer = defined_.size();
    Region result;
    scanner.expect("{");
    if (scanner.peek('^')) {
      sigil_name();
      if (scanner.accept("(")) list_until(")", [&] { arguments.push_back(argument()); });
      scanner.expect(":");
    }
    for (const Group& each : arguments) define(each, result.arguments);
    while (!scanner.accept("}")) {
      if (scanner.at_end()) scanner.fail_at(start, "this '{' is never closed");
      if (scanner.peek('^')) scanner.fail("a region of several blocks is not supported");
      result.operations.push_back(operation());
    }
    for (; defined_.size() > outer; defined_.pop_back()) visible_.erase(defined_.back());
    return result;
  }

  Operation operation() {
    std::vector<Group> groups;
    Pending pending;
    Operation& result = pending.operation;
    result.line = current_line();
    if (scanner.peek('%')) {
      list_until("=", [&] {
        groups.push_back(group());
        if (!scanner.accept(":")) return;
        // The text gives a type for each result.
        groups.back().count = static_cast<size_t>(scanner.integer());
        if (groups.back().count - 1 >=
            text_.size() - std::min(text_.size(), module_.values.size() + announced_))
          scanner.fail("this is not the number of the results");
        announced_ += groups.back().count;
      });
    }
    if (scanner.peek('"')) {
      generic_form(pending);
    } else {
      if (!is_operation_name(next_name())) scanner.fail("expected an operation");
      result.name = full_name(name_or_string());
      while (!at_operation_end(pending)) piece(pending);
    }
    result.location = optional_location();
    for (const Group& each : groups) define(each, result.results);
    if (pending.result_types.size() == result.results.size()) {
      for (size_t i = 0; i < result.results.size(); ++i)
        module_.values[result.results[i]].type = std::move(pending.result_types[i]);
    }
    return std::move(result);
  }

  void generic_form(Pending& pending) {
    Operation& result = pending.operation;
    result.name = scanner.quoted();
    scanner.expect("(");
    list_until(")", [&] { result.operands.push_back(use()); });
    if (scanner.accept("<")) {
      dictionary(result.attributes);
      scanner.expect(">");
    }
    if (scanner.accept("(")) list_until(")", [&] { result.regions.push_back(region({})); });
    if (scanner.peek('{')) dictionary(result.attributes);
    scanner.expect(":");
    if (!scanner.peek('(')) scanner.fail("expected the operation's type, like (...) -> ...");
    pending.result_types = type().results;
  }

  bool at_results() {
    return scanner.peek('%') && lookahead([&] {
             do {
               if (!scanner.peek('%')) return false;
               sigil_name();
               if (scanner.accept(":") && scanner.peek_digit()) scanner.integer();
             } while (scanner.accept(","));
             return scanner.peek('=');
           });
  }

  /// With no grammar to follow, a custom form lasts until something else plainly starts.
  bool at_operation_end(const Pending& pending) {
    if (scanner.at_end() || scanner.peek('}') || scanner.peek('^') || next_name() == "loc" ||
        scanner.rest().starts_with("{-#"))
      return true;
    const bool may_end =
        pending.has_types || !pending.operation.regions.empty() || scanner.at_line_start();
    if (scanner.peek('%')) return (may_end || pending.operation.operands.empty()) && at_results();
    if (scanner.peek('#') || scanner.peek('!'))
      return lookahead([&] { return !sigil_name().empty() && scanner.peek('='); });
    if (scanner.peek('"'))
      return may_end && lookahead([&] { return !scanner.quoted().empty() && scanner.peek('('); });
    return may_end && is_operation_name(next_name());
  }

  bool at_dictionary(const Operation& operation) {
    if (!operation.positional.empty() && operation.positional.back().text == "attributes" &&
        operation.attributes.items.empty())
      return true;
    return lookahead([&] {
      scanner.expect("{");
      const bool is_alone = scanner.at_line_start();
      if (!scanner.peek('"') && (next_name().empty() || next_name() == "return"))
        return scanner.peek('}');
      name_or_string();
      return scanner.peek('=') || scanner.peek(',') || (scanner.peek('}') && !is_alone);
    });
  }

  std::vector<Type> type_list() {
    std::vector<Type> types;
    do {
      types.push_back(type());
    } while (scanner.accept(","));
    return types;
  }

  void piece(Pending& pending) {
    Operation& result = pending.operation;
    if (scanner.accept(":")) {
      pending.has_types = true;
      pending.result_types = type_list();
      if (pending.result_types[0].name.empty())
        pending.result_types = std::vector(pending.result_types[0].results);
    } else if (scanner.accept("->") || (pending.has_types && scanner.accept("to"))) {
      pending.has_types = true;
      pending.result_types = scanner.peek('(') ? type_group() : type_list();
    } else if (scanner.peek('{')) {
      if (at_dictionary(result)) return dictionary(result.attributes);
      result.regions.push_back(region(std::exchange(pending.arguments, {})));
    } else if (!scanner.accept(",")) {
      item(pending);
    }
  }

  /// A value, a literal, a `key = value` pair, or any of those in brackets.
  void item(Pending& pending) {
    const Nested level(*this);
    Operation& result = pending.operation;
    if (scanner.peek('%')) return result.operands.push_back(use());
    if (scanner.accept("(")) {
      return list_until(")", [&] {
        const bool declares = scanner.peek('%') && lookahead([&] {
                                return !visible_.contains(sigil_name()) && scanner.peek(':');
                              });
        declares ? pending.arguments.push_back(argument()) : item(pending);
        if (scanner.accept(":")) type_list();
      });
    }
    if (lookahead([&] { return scanner.accept("[") && scanner.peek('%'); })) {
      scanner.expect("[");
      return list_until("]", [&] { item(pending); });
    }
    if (scanner.at_end() ||
        std::string_view(")]>=").find(scanner.rest()[0]) != std::string_view::npos)
      scanner.fail("expected an operand, an attribute or a type");
    Attribute literal = attribute(false);
    if (literal.kind != Attribute::Kind::Word || !scanner.accept("="))
      return result.positional.push_back(std::move(literal));
    result.attributes.items.emplace_back(attribute(false)).name = literal.text;
  }

  Module& module_;
  std::unordered_map<std::string_view, Defined> visible_;
  std::vector<std::string_view> defined_;  // the keys of `visible_`, oldest first
  size_t announced_ = 0;
  // Lines are counted as the parser goes.
  std::string_view text_;
  size_t start_, counted_ = 0, line_ = 1;
  char line_end_ = '\n';
};

}  // namespace

std::unique_ptr<const Module> parse_module(const Bytes& text, const std::string& source_name) {
  if (text.text().starts_with("ML\xefR"))
    throw SyntaxError("{} is MLIR bytecode; make text of it with iree-opt or torch-mlir-opt",
                      source_name);
  if (text.text().starts_with("version https://git-lfs"))
    throw SyntaxError("{} is a Git LFS pointer; fetch the file itself with `git lfs pull`",
                      source_name);
  auto module = std::make_unique<Module>();
  module->text = text;
  module->source_name = source_name;
  Parser(*module).file();
  return module;
}

}  // namespace supple::mlir
