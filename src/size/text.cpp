#include "size/text.h"

#include <array>
#include <cctype>
#include <map>

#include "size/polynomial.h"

namespace supple {
namespace {

struct Spelling {
  std::string_view name;
  int arity;
};

constexpr std::array<Spelling, kSizeOpCount> kSpellings = {{
    {"add", 2},         {"mul", 2},
    {"floor_div", 2},   {"mod", 2},
    {"min", 2},         {"max", 2},
    {"select", 3},      {"is_zero", 1},
    {"is_non_zero", 1}, {"is_non_negative", 1},
    {"and", 2},         {"or", 2},
    {"to_real", 1},     {"real_add", 2},
    {"real_mul", 2},    {"real_div", 2},
    {"real_pow", 2},    {"real_le", 2},
    {"real_floor", 1},  {"real_round", 1},
    {"real_to_int", 1},
}};

enum Precedence : uint8_t { kOr, kAnd, kComparison, kSum, kProduct, kPrimary };

constexpr std::string_view kLet = "let";

std::string wrap(const std::string& text, Precedence own, Precedence context) {
  return own < context ? "(" + text + ")" : text;
}

/// The negation of INT64_MIN does not exist, so it is added, as a negative number.
bool is_subtracted(const Monomial& term) {
  return term.coefficient < 0 && term.coefficient != INT64_MIN;
}

/// Sizes share their parts, so written out in full one could be exponentially long. Long parts
/// get names instead: let(t.0 = ..., t.1 = t.0 // 2 ..., t.1 + 1).
class Printer {
 public:
  std::string whole(Size size) {
    const std::string text =
        size.kind() == Size::Kind::Apply ? operation(size, kOr) : print(size, kOr);
    return definitions_.empty() ? text : fmt::format("{}({}{})", kLet, definitions_, text);
  }

 private:
  std::string print(Size size, Precedence context) {
    switch (size.kind()) {
      case Size::Kind::Constant: return std::to_string(size.value());
      case Size::Kind::Apply: return operation_or_name(size, context);
      case Size::Kind::Polynomial: return polynomial(terms_of(size), context);
      default: return size.name();
    }
  }

  std::string operation_or_name(Size size, Precedence context) {
    constexpr size_t kLongest = 200;
    if (const auto found = names_.find(size); found != names_.end()) return found->second;
    std::string text = operation(size, context);
    if (text.size() <= kLongest) return text;
    // No symbol has a dot in its name.
    const std::string name = fmt::format("t.{}", names_.size());
    definitions_ += fmt::format("{} = {}, ", name, text);
    return names_[size] = name;
  }

  std::string polynomial(const Polynomial& terms, Precedence context) {
    struct Printed {
      bool negative, constant;
      std::string text;
      auto operator<=>(const Printed&) const = default;
    };
    std::vector<Printed> printed;
    for (const Monomial& term : terms) {
      const int64_t shown = is_subtracted(term) ? -term.coefficient : term.coefficient;
      const bool alone = term.is_single_atom() && term.coefficient == 1;
      std::vector<std::string> factors;
      factors.reserve(term.atoms.size() + 1);
      for (const Size atom : term.atoms)
        factors.push_back(print(atom, alone ? kProduct : kPrimary));
      std::ranges::sort(factors);
      if (shown != 1 || factors.empty()) factors.insert(factors.begin(), std::to_string(shown));
      printed.push_back(
          {is_subtracted(term), term.atoms.empty(), fmt::to_string(fmt::join(factors, " * "))});
    }
    std::ranges::sort(printed);
    std::string text = (printed[0].negative ? "-" : "") + printed[0].text;
    for (size_t i = 1; i < printed.size(); ++i)
      text += (printed[i].negative ? " - " : " + ") + printed[i].text;
    return wrap(text, printed.size() > 1 || printed[0].negative ? kSum : kProduct, context);
  }

  /// Writes `difference ~ 0` with the negative terms moved across.
  std::string comparison(Size difference, std::string_view relation, std::string_view mirrored) {
    Polynomial negative = terms_of(difference);
    std::erase_if(negative, std::not_fn(is_subtracted));
    const Size right = -sum_of(negative);
    const Size left = sum_of(concatenate(terms_of(difference), terms_of(right)));
    const std::string first = print(left, kSum), second = print(right, kSum);
    return left.is_constant() ? fmt::format("{} {} {}", second, mirrored, first)
                              : fmt::format("{} {} {}", first, relation, second);
  }

  std::string operation(Size size, Precedence context) {
    const std::span<const Size> x = size.operands();
    const auto infix = [&](std::string_view symbol, Precedence own, Precedence left,
                           Precedence right) {
      const std::string first = print(x[0], left), second = print(x[1], right);
      return wrap(fmt::format("{} {} {}", first, symbol, second), own, context);
    };
    switch (size.op()) {
      case SizeOp::FloorDiv: return infix("//", kProduct, kPrimary, kPrimary);
      case SizeOp::Mod: return infix("%", kProduct, kPrimary, kPrimary);
      case SizeOp::And: return infix("and", kAnd, kAnd, kComparison);
      case SizeOp::Or: return infix("or", kOr, kOr, kAnd);
      case SizeOp::IsZero: return wrap(comparison(x[0], "==", "=="), kComparison, context);
      case SizeOp::IsNonZero: return wrap(comparison(x[0], "!=", "!="), kComparison, context);
      case SizeOp::IsNonNegative: return wrap(comparison(x[0], ">=", "<="), kComparison, context);
      default: {
        std::string list;
        for (const Size operand : x) list += (list.empty() ? "" : ", ") + print(operand, kOr);
        return fmt::format("{}({})", kSpellings[static_cast<size_t>(size.op())].name, list);
      }
    }
  }

  SizeMap<std::string> names_;
  std::string definitions_;
};

class Parser {
 public:
  Parser(Scanner& scanner, const std::function<Size(std::string_view)>& lookup)
      : scanner_(scanner), lookup_(lookup) {}

  Size disjunction() {
    constexpr int kMaxNesting = 200;
    if (++depth_ > kMaxNesting)
      scanner_.fail(fmt::format("a size is nested over {} deep", kMaxNesting));
    Size result = conjunction();
    while (scanner_.accept("or")) result = either(result, conjunction());
    --depth_;
    return result;
  }

 private:
  Size conjunction() {
    Size result = comparison();
    while (scanner_.accept("and")) result = both(result, comparison());
    return result;
  }

  Size comparison() {
    using Relation = std::pair<std::string_view, Size (*)(Size, Size)>;
    const Size left = sum();
    for (const auto& [token, make] :
         {Relation{"==", eq}, {"!=", ne}, {">=", ge}, {"<=", le}, {">", gt}, {"<", lt}}) {
      if (scanner_.accept(token)) return make(left, sum());
    }
    return left;
  }

  Size sum() {
    Size result = term();
    while (true) {
      if (scanner_.accept("+")) {
        result = result + term();
      } else if (scanner_.accept("-")) {
        result = result - term();
      } else {
        return result;
      }
    }
  }

  Size term() {
    Size result = primary();
    while (true) {
      if (scanner_.accept("*")) {
        result = result * primary();
      } else if (scanner_.accept("//")) {
        result = floor_div(result, primary());
      } else if (!scanner_.at_line_start() && scanner_.accept("%")) {
        // At the start of a line, % names a value of the graph.
        result = mod(result, primary());
      } else {
        return result;
      }
    }
  }

  Size primary() {
    if (scanner_.accept("-9223372036854775808")) return INT64_MIN;
    const int64_t sign = scanner_.accept("-") ? -1 : 1;
    if (scanner_.peek_digit()) return sign * scanner_.integer();
    if (scanner_.accept("(")) {
      const Size inner = disjunction();
      scanner_.expect(")");
      return inner * sign;
    }
    if (scanner_.accept(kLet)) return let() * sign;
    const std::string_view name = scanner_.word();
    if (const auto found = parts_.find(name); found != parts_.end()) return found->second * sign;
    const std::optional<SizeOp> op = size_op_named(name);
    if (!op) return lookup_(name) * sign;
    Sizes operands;
    for (int i = 0; i < arity(*op); ++i) {
      scanner_.expect(i == 0 ? "(" : ",");
      operands.push_back(disjunction());
    }
    scanner_.expect(")");
    return Size::apply(*op, operands) * sign;
  }

  Size let() {
    scanner_.expect("(");
    while (true) {
      const std::string name = fmt::format("t.{}", parts_.size());
      if (!scanner_.accept(name)) break;
      scanner_.expect("=");
      const Size part = disjunction();
      parts_[name] = part;
      scanner_.expect(",");
    }
    const Size result = disjunction();
    scanner_.expect(")");
    return result;
  }

  Scanner& scanner_;
  std::map<std::string, Size, std::less<>> parts_;
  const std::function<Size(std::string_view)>& lookup_;
  int depth_ = 0;
};

}  // namespace

std::string to_string(Size size) { return Printer().whole(size); }

std::string to_string(std::span<const Size> sizes) {
  std::string text;
  for (const Size size : sizes) text += (text.empty() ? "" : ", ") + to_string(size);
  return "[" + text + "]";
}

Size parse_size(Scanner& scanner, const std::function<Size(std::string_view)>& lookup) {
  return Parser(scanner, lookup).disjunction();
}

std::optional<SizeOp> size_op_named(std::string_view name) {
  const auto* const found = std::ranges::find(kSpellings, name, &Spelling::name);
  if (found == kSpellings.end()) return std::nullopt;
  return static_cast<SizeOp>(found - kSpellings.begin());
}

int arity(SizeOp op) { return kSpellings[static_cast<size_t>(op)].arity; }

std::string to_symbol_name(std::string_view text) {
  std::string name;
  for (const char letter : text)
    name += std::isalnum(static_cast<unsigned char>(letter)) != 0 ? letter : '_';
  const bool fit = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
                   !size_op_named(name) && name != kLet;
  return fit ? name : "_" + name;
}

}  // namespace supple
