#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>

#include "driver/plan.h"

namespace supple {

/// Appends instructions to a plan, and remembers which registers hold which sizes.
class Assembler {
 public:
  using Register = int32_t;
  /// It holds 0, and unused operands name it.
  static constexpr Register kZero = 0;

  /// What the registers are known to hold. Code that may be skipped must put this back at its end.
  struct Known {
    std::unordered_map<std::string, Register> symbols;
    SizeMap<Register> sizes;
    std::map<std::tuple<SizeOp, Register, Register, Register>, Register> computed;
  };

  explicit Assembler(format::VariantT& plan) : plan_(plan) { size(0); }

  Register new_register(int64_t value = 0);
  /// Gives the result a new register.
  Register emit(format::Opcode opcode, int64_t b, int64_t c = 0);
  Register compute(SizeOp op, Register b, Register c = kZero, Register d = kZero);
  void assign(Register to, Register from);
  Register copy(Register from);

  void bind(Size symbol, Register source);
  bool is_bound(Size size) const;
  Register size(Size value);

  void check(const Check& check, Register holds, bool is_assumption);

  size_t here() const { return plan_.instructions.size(); }
  /// Returns the jump's own place, for `land` to give it a target if it has none yet.
  size_t jump_unless(Register condition, size_t target = 0);
  void land(size_t jump);

  Known known;

 private:
  Register evaluate(Size value);

  format::VariantT& plan_;
};

}  // namespace supple
