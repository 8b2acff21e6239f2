#include "driver/assembler.h"

#include <algorithm>

#include "base/error.h"
#include "size/polynomial.h"

namespace supple {

using format::Opcode;
using Register = Assembler::Register;

Register Assembler::new_register(int64_t value) {
  plan_.registers.push_back(value);
  return static_cast<Register>(plan_.registers.size() - 1);
}

Register Assembler::emit(Opcode opcode, int64_t b, int64_t c) {
  const Register result = new_register();
  plan_.instructions.emplace_back(opcode, 0, result, static_cast<int32_t>(b),
                                  static_cast<int32_t>(c), 0);
  return result;
}

Register Assembler::compute(SizeOp op, Register b, Register c, Register d) {
  const auto [entry, is_new] = known.computed.try_emplace({op, b, c, d});
  if (is_new)
    plan_.instructions.emplace_back(Opcode::Compute, static_cast<uint8_t>(op),
                                    entry->second = new_register(), b, c, d);
  return entry->second;
}

void Assembler::assign(Register to, Register from) {
  plan_.instructions.emplace_back(Opcode::Compute, static_cast<uint8_t>(SizeOp::Add), to, from,
                                  kZero, kZero);
}

Register Assembler::copy(Register from) {
  const Register result = new_register();
  assign(result, from);
  return result;
}

void Assembler::bind(Size symbol, Register source) {
  known.sizes.erase(symbol);
  known.symbols[symbol.name()] = source;
}

bool Assembler::is_bound(Size size) const {
  return std::ranges::all_of(size.variables(),
                             [&](Size symbol) { return known.symbols.contains(symbol.name()); });
}

Register Assembler::size(Size value) {
  if (const auto found = known.sizes.find(value); found != known.sizes.end()) return found->second;
  const Register result = evaluate(value);
  return known.sizes[value] = result;
}

Register Assembler::evaluate(Size value) {
  if (value.is_constant()) return new_register(value.value());
  if (value.kind() == Size::Kind::Apply) {
    std::array<Register, 3> x{};
    for (size_t i = 0; i < value.operands().size(); ++i) x[i] = size(value.operands()[i]);
    return compute(value.op(), x[0], x[1], x[2]);
  }
  if (value.kind() != Size::Kind::Polynomial) {
    const auto found = known.symbols.find(value.name());
    if (found == known.symbols.end())
      throw CompileError("the size {} is used before it has a value", value.name());
    return found->second;
  }
  std::optional<Register> sum;
  for (const Monomial& term : terms_of(value)) {
    std::optional<Register> product;
    for (const Size atom : term.atoms)
      product = product ? compute(SizeOp::Mul, *product, size(atom)) : size(atom);
    const Register coefficient = size(term.coefficient);
    const Register scaled = !product                ? coefficient
                            : term.coefficient == 1 ? *product
                                                    : compute(SizeOp::Mul, *product, coefficient);
    sum = sum ? compute(SizeOp::Add, *sum, scaled) : scaled;
  }
  return sum.value_or(0);
}

void Assembler::check(const Check& check, Register holds, bool is_assumption) {
  auto entry = std::make_unique<format::CheckT>();
  entry->is_assumption = is_assumption;
  entry->condition = to_string(check.condition);
  entry->location = check.location;
  entry->texts = check.message.texts();
  for (const Size value : check.message.sizes()) entry->values.push_back(size(value));
  plan_.instructions.emplace_back(Opcode::Check, 0, holds,
                                  static_cast<int32_t>(plan_.checks.size()), 0, 0);
  plan_.checks.push_back(std::move(entry));
}

size_t Assembler::jump_unless(Register condition, size_t target) {
  plan_.instructions.emplace_back(Opcode::Jump, 0, condition, static_cast<int32_t>(target), 0, 0);
  return here() - 1;
}

void Assembler::land(size_t jump) {
  format::Instruction& i = plan_.instructions[jump];
  i = {Opcode::Jump, 0, i.a(), static_cast<int32_t>(here()), 0, 0};
}

}  // namespace supple
