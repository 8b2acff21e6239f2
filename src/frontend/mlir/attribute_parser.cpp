#include "frontend/mlir/attribute_parser.h"

#include <algorithm>
#include <cctype>

#include "graph/graph.h"

namespace supple::mlir {
namespace {

using Kind = Attribute::Kind;

constexpr int kMaxDepth = 128;

bool is_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.' ||
         letter == '$';
}

bool is_builtin_type(std::string_view name) {
  return name == "tensor" || name == "vector" || name == "memref" || name == "tuple" ||
         name == "complex" || name == "none" || find_element_type(name);
}

}  // namespace

AttributeParser::Nested::Nested(AttributeParser& parser) : parser_(parser) {
  if (++parser.depth_ > kMaxDepth)
    parser.scanner.fail_at(parser.scanner.position(),
                           fmt::format("this is nested more than {} deep", kMaxDepth));
  ++parser.nodes_;
}

AttributeParser::AttributeParser(Module& module)
    : scanner(module.text.text(), module.source_name, "//"), module_(module) {}

std::string_view AttributeParser::next_name() {
  if (scanner.peek_digit()) return {};
  const std::string_view rest = scanner.rest();
  return {rest.begin(), std::ranges::find_if_not(rest, is_name)};
}

std::string_view AttributeParser::sigil_name() {
  const std::string_view rest = scanner.rest();
  size_t length = 1;
  while (length < rest.size() &&
         (is_name(rest[length]) || (rest[length] == '-' && !rest.substr(length).starts_with("->"))))
    ++length;
  if (length == 1) scanner.fail("expected a name");
  return scanner.take_bytes(length);
}

std::string AttributeParser::name_or_string() {
  if (scanner.peek('"')) return scanner.quoted();
  if (next_name().empty()) scanner.fail("expected a name");
  return std::string(scanner.take_bytes(next_name().size()));
}

void AttributeParser::skip_to_closing_angle() {
  const size_t start = scanner.position();
  for (size_t open = 1; open > 0;) {
    if (scanner.at_end()) scanner.fail_at(start, "the '<' before this is never closed");
    if (scanner.peek('"')) {
      scanner.quoted();
    } else if (scanner.accept("<")) {
      ++open;
    } else if (scanner.accept(">")) {
      --open;
    } else if (!scanner.accept("->")) {
      scanner.take_bytes(1);
    }
  }
}

const Attribute* AttributeParser::alias_use() {
  if (!scanner.peek('#') && !scanner.peek('!')) return nullptr;
  const size_t start = scanner.position();
  const std::string_view name = sigil_name();
  const auto found = aliases_.find(name);
  if (found == aliases_.end()) {
    // What belongs to a dialect has a dot or brackets.
    if (name.find('.') == std::string_view::npos && !scanner.peek('<'))
      scanner.fail_at(start, fmt::format("the alias {} is not defined", name));
    scanner.seek(start);
    return nullptr;
  }
  constexpr size_t kSpareNodes = 100'000;
  nodes_ += found->second.nodes;
  if (nodes_ > (2 * start) + kSpareNodes)
    scanner.fail_at(start, "aliases expand to far more than the text's own length");
  return &found->second.value;
}

void AttributeParser::alias_definition() {
  const size_t start = scanner.position(), nodes = nodes_;
  const std::string_view name = sigil_name();
  scanner.expect("=");
  if (next_name() == "loc") {
    module_.locations[std::string(name)] = optional_location();
    return;
  }
  Attribute value = name[0] == '!' ? Attribute{.kind = Kind::Type, .type = type()} : attribute();
  if (!aliases_.emplace(name, Alias{std::move(value), nodes_ - nodes}).second)
    scanner.fail_at(start, fmt::format("the alias {} is defined twice", name));
}

/// Either `2x?x` before an element type, or `[2,?],`. A star in their place gives no rank.
std::optional<std::vector<int64_t>> AttributeParser::shape() {
  std::vector<int64_t> sizes;
  const auto size = [&] {
    if (sizes.size() == kMaxRank) scanner.fail(fmt::format("a rank may be at most {}", kMaxRank));
    if (!scanner.peek_digit() && !scanner.peek('?')) scanner.fail("expected a size or '?'");
    sizes.push_back(scanner.accept("?") ? kDynamic : scanner.integer());
  };
  if (scanner.accept("*")) {
    if (scanner.peek('x') || scanner.peek(',')) scanner.take_bytes(1);
    return std::nullopt;
  }
  if (scanner.accept("[")) {
    list_until("]", size);
    scanner.expect(",");
    return sizes;
  }
  while (scanner.peek_digit() || scanner.peek('?')) {
    size();
    if (!scanner.peek('x')) scanner.fail("expected 'x'");
    scanner.take_bytes(1);
  }
  return sizes;
}

Type AttributeParser::type() {
  const Nested level(*this);
  if (scanner.peek('(')) {
    Type function{.parameters = type_group()};
    scanner.expect("->");
    function.results = type_group();
    return function;
  }
  const auto is_next = [&] { return scanner.peek('!') || !next_name().empty(); };
  if (!is_next()) scanner.fail("expected a type");
  if (const Attribute* alias = alias_use()) return alias->type;
  Type result{scanner.peek('!') ? std::string(sigil_name()) : name_or_string()};
  if (!scanner.accept("<")) return result;
  if (result.name.ends_with("tensor") || result.name == "vector") result.shape = shape();
  while (is_next()) {
    result.parameters.push_back(type());
    if (!scanner.accept(",")) break;
  }
  // An encoding, or a dialect's own syntax, may be left.
  if (scanner.peek(')') || scanner.peek('%') || scanner.peek('}') ||
      (result.name.ends_with("tensor") && !scanner.peek('#') && !scanner.peek('>')))
    scanner.fail("expected '>'");
  skip_to_closing_angle();
  return result;
}

std::vector<Type> AttributeParser::type_group() {
  if (!scanner.accept("(")) return {type()};
  std::vector<Type> types;
  list_until(")", [&] {
    types.push_back(type());
    if (Attribute unused; scanner.peek('{')) dictionary(unused);
  });
  return types;
}

void AttributeParser::dictionary(Attribute& into) {
  scanner.expect("{");
  list_until("}", [&] {
    std::string key = name_or_string();
    into.items.push_back(scanner.accept("=") ? attribute() : Attribute());
    into.items.back().name = std::move(key);
  });
}

void AttributeParser::list(Attribute& into) {
  into.kind = Kind::List;
  if (scanner.accept("[")) return list_until("]", [&] { into.items.push_back(attribute()); });
  scanner.expect("array");
  scanner.expect("<");
  const Type element = type();
  scanner.accept(":");
  list_until(">", [&] { into.items.emplace_back(attribute(false)).type = element; });
}

Attribute AttributeParser::attribute(bool may_have_type) {
  const Nested level(*this);
  if (const Attribute* alias = alias_use()) return *alias;
  Attribute result{.position = scanner.position()};
  const std::string_view rest = scanner.rest(), name = next_name();
  if (scanner.peek('[') || name == "array") {
    list(result);
  } else if (scanner.peek('{')) {
    result.kind = Kind::Dictionary;
    dictionary(result);
  } else if (scanner.peek('"') || scanner.peek_digit() || scanner.peek('-')) {
    result.kind = scanner.peek('"') ? Kind::String : Kind::Number;
    result.text = scanner.peek('"') ? scanner.quoted() : std::string(scanner.number());
    if (std::string unused; result.kind == Kind::Number &&
                            !append_element(unused, result.text, element_type(DType::F64)))
      scanner.fail("expected a number");
    if (may_have_type && scanner.accept(":")) result.type = type();
  } else if (scanner.accept("@")) {
    result.kind = Kind::Symbol;
    result.text = name_or_string();
    while (scanner.accept("::@")) result.text += "::" + name_or_string();
  } else if (name == "dense" || name == "dense_resource") {
    elements(result);
  } else if (scanner.peek('!') || scanner.peek('(') || is_builtin_type(name)) {
    result.kind = Kind::Type;
    result.type = type();
  } else if (name == "loc") {
    result.text = optional_location().text;
  } else {
    if (name.empty() && !scanner.peek('#')) scanner.fail("expected an attribute");
    result.text = name.empty() ? sigil_name() : scanner.take_bytes(name.size());
    if (!rest.substr(result.text.size()).starts_with('<')) return result;
    scanner.expect("<");
    skip_to_closing_angle();
    result.kind = Kind::Opaque;
    const std::string_view passed = rest.substr(0, scanner.position() - result.position);
    result.text = passed.substr(0, passed.rfind('>') + 1);
    if (may_have_type && scanner.accept(":")) result.type = type();
  }
  return result;
}

Bytes AttributeParser::hexadecimal_string() {
  const std::string_view rest = scanner.rest();
  const size_t end = rest.find('"', 1);
  if (!rest.starts_with("\"0x")) scanner.fail("expected bytes, written like \"0x00ff\"");
  if (end == std::string_view::npos) scanner.fail("this quote is never closed");
  const std::optional<Bytes> bytes = from_hexadecimal(rest.substr(3, end - 3));
  if (!bytes) scanner.fail("expected pairs of hexadecimal digits");
  scanner.take_bytes(end + 1);
  return *bytes;
}

void AttributeParser::dense_values(std::string& bytes, std::span<const int64_t> shape,
                                   const ElementType& type) {
  if (shape.empty()) {
    if (!append_element(bytes, scanner.number(), type))
      scanner.fail("expected a value of the tensor's element type");
    return;
  }
  const size_t start = scanner.position();
  int64_t count = 0;
  scanner.expect("[");
  list_until("]", [&] {
    dense_values(bytes, shape.subspan(1), type);
    ++count;
  });
  if (count != shape[0])
    scanner.fail_at(start, fmt::format("this has {} items, but its type has {}", count, shape[0]));
}

/// The type comes after the values, so it is read first.
void AttributeParser::elements(Attribute& into) {
  into.kind = scanner.word() == "dense" ? Kind::Dense : Kind::Resource;
  scanner.expect("<");
  const size_t values = scanner.position();
  scanner.take_bytes(scanner.rest().find('>'));
  if (!scanner.accept(">")) scanner.fail_at(values, "the '<' before this is never closed");
  scanner.expect(":");
  const size_t type_start = scanner.position();
  into.type = type();
  if (!into.type.shape || !element_count(*into.type.shape))
    scanner.fail_at(type_start, "expected a tensor type of a fixed shape that memory could hold");
  const std::optional<ElementType> element = find_element_type(into.type.element());
  if (!element) return;

  const size_t end = scanner.position();
  scanner.seek(values);
  if (into.kind == Kind::Resource) {
    into.text = name_or_string();
  } else if (scanner.peek('"')) {
    into.text = "hexadecimal";
    into.data = hexadecimal_string();
  } else if (!scanner.peek('>')) {
    std::string bytes;
    dense_values(bytes, scanner.peek('[') ? *into.type.shape : std::span<const int64_t>(),
                 *element);
    into.data = Bytes::copy_of(bytes.data(), bytes.size());
  }
  scanner.expect(">");
  scanner.seek(end);
}

void AttributeParser::resources() {
  const auto entries = [&](auto entry) {
    return [this, entry] {
      name_or_string();
      scanner.expect(":");
      scanner.expect("{");
      list_until("}", entry);
    };
  };
  const auto resource = [&] {
    const std::string key = name_or_string();
    scanner.expect(":");
    if (!scanner.rest().starts_with("\"0x")) return static_cast<void>(attribute());
    // A blob starts with the alignment that it asks for.
    constexpr size_t kHeader = 4;
    const size_t start = scanner.position();
    const Bytes blob = hexadecimal_string();
    if (blob.size() < kHeader)
      scanner.fail_at(start, "a resource starts with four bytes that give its alignment");
    module_.resources[key] = Bytes::copy_of(blob.data() + kHeader, blob.size() - kHeader);
  };
  list_until("#-}", entries(entries(resource)));
}

Location AttributeParser::optional_location() {
  if (!scanner.accept("loc")) return {};
  scanner.expect("(");
  Location result = location();
  scanner.expect(")");
  return result;
}

Location AttributeParser::location() {
  const Nested level(*this);
  Location result;
  if (scanner.accept("unknown")) return result;
  if (scanner.peek('#')) return {Location::Kind::Alias, std::string(sigil_name())};
  if (scanner.accept("callsite")) {
    scanner.expect("(");
    result = location();
    scanner.expect("at");
    location();
    scanner.expect(")");
  } else if (scanner.accept("fused")) {
    if (scanner.accept("<")) skip_to_closing_angle();
    scanner.expect("[");
    list_until("]", [&] {
      if (Location part = location(); result.text.empty()) result = std::move(part);
    });
  } else {
    if (!scanner.peek('"')) scanner.fail("expected a location");
    result.text = scanner.quoted();
    if (scanner.accept("(")) {
      location();
      scanner.expect(")");
    } else if (scanner.accept(":")) {
      result = {Location::Kind::Line, fmt::format("{}:{}", result.text, scanner.integer())};
      // A column, and perhaps the end of a range.
      while (scanner.accept(":") || scanner.accept("to") || scanner.peek_digit()) {
        if (scanner.peek_digit()) scanner.integer();
      }
    }
  }
  return result;
}

}  // namespace supple::mlir
