#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/dtype.h"
#include "graph/op.h"

namespace llvm {
class Function;
class Value;
}  // namespace llvm

/// A typed builder over LLVM IR, in which a kernel's source reads like the loops it generates.
namespace supple::kernel {

class Builder;

/// A value in registers: a scalar, or a vector of `lanes`. Mixing the two repeats the scalar.
struct Reg {
  Builder* builder = nullptr;
  llvm::Value* value = nullptr;
  DType dtype = DType::I64;
  int lanes = 1;

  explicit operator bool() const { return value != nullptr; }
};

/// The address of an element.
struct Pointer {
  Builder* builder = nullptr;
  llvm::Value* value = nullptr;
  DType dtype = DType::F32;

  Pointer operator+(Reg elements) const;
  Pointer operator+(int64_t elements) const;
  Pointer as(DType other) const { return {builder, value, other}; }
  /// As an i64, for tables of addresses.
  Reg address() const;
};

/// Which lanes of a vector count. Without a mask, all do.
struct Lanes {
  int count = 1;
  Reg mask{};
};

/// A register that can be assigned to, in loops and branches.
class Variable {
 public:
  explicit Variable(Reg initial);
  Reg get() const;
  void set(Reg value) const;

 private:
  Reg slot_;
};

/// A function in a Unit. It returns nothing.
struct Function {
  llvm::Function* handle = nullptr;
};

/// Appends to one function. 16-bit floats exist only in memory: loads widen and stores round.
class Builder {
 public:
  explicit Builder(Function function);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  /// Parameters are i64, or addresses.
  Reg parameter(int position);
  Pointer pointer_parameter(int position, DType dtype);

  Reg integer(int64_t value, DType dtype = DType::I64);
  Reg real(double value, DType dtype = DType::F32);
  /// 0, 1, 2, ...
  Reg lane_numbers(int lanes, DType dtype = DType::I64);
  Reg splat(Reg x, int lanes);

  /// One instruction or a few. Div and Rem on integers trap as the processor's do, and Min and
  /// Max on floats give the second operand if either is NaN. `elementwise.h` has the safe forms.
  Reg instruction(Op op, Reg a, Reg b = {});
  Reg select(Reg condition, Reg a, Reg b);
  Reg fused_multiply_add(Reg a, Reg b, Reg c);
  Reg shift_left(Reg x, int bits);
  Reg shift_right(Reg x, int bits);
  Reg convert(Reg x, DType dtype);
  Reg reinterpret(Reg x, DType dtype);
  /// Whether any lane of a mask is set.
  Reg any(Reg mask);
  /// How many are, as an i64.
  Reg count(Reg mask);
  /// Picks from the lanes of `a` followed by those of `b`.
  Reg shuffle(Reg a, Reg b, std::span<const int> picks);
  Reg lane(Reg vector, Reg position);

  Pointer pointer(Reg address, DType dtype);
  /// Uninitialised, and valid for the whole function.
  Pointer stack(DType dtype, int64_t count);
  /// At least `count` read-only zeros.
  Pointer zeros(int64_t count);
  /// On a CPU, reads need no alignment.
  /// Masked lanes read as zero. A `fixed` location does not change while the function runs.
  Reg load(Pointer from, Lanes lanes = {}, bool fixed = false);
  Reg gather(Pointer base, Reg offsets, Reg mask);
  void store(Pointer to, Reg value, Lanes lanes = {});
  /// Stores the lanes that `mask` keeps, next to one another.
  void store_packed(Pointer to, Reg value, Reg mask);
  enum class Cache : uint8_t { Nearest, Second };
  void prefetch(Pointer at, Cache cache);

  /// for (i = begin; i < end; i += step)
  void loop(Reg begin, Reg end, Reg step, const std::function<void(Reg)>& body);
  void loop(Reg begin, Reg end, int64_t step, const std::function<void(Reg)>& body) {
    loop(begin, end, integer(step), body);
  }
  void loop(Reg count, const std::function<void(Reg)>& body) { loop(integer(0), count, 1, body); }
  void branch(Reg condition, const std::function<void()>& then,
              const std::function<void()>& otherwise = nullptr);
  void call(Function function, std::span<llvm::Value* const> arguments);
  /// Calls the C function double(double, double) at `address`.
  Reg call_host(Reg address, Reg a, Reg b);

  /// Calls one of the target's own intrinsics.
  Reg intrinsic(std::string_view name, DType result, std::span<const Reg> operands);
  /// On a GPU: memory that a block shares, and a point that all its threads must reach. Requests
  /// for the same number of bytes get the same memory.
  Pointer shared(DType dtype, int64_t count);
  void barrier();

  /// Runs `make` as if at the start of the function, so that its result can be used anywhere.
  Reg at_entry(const std::function<Reg()>& make);

 private:
  friend struct Pointer;
  friend class Variable;
  struct State;
  std::unique_ptr<State> state_;
};

inline Reg operator+(Reg a, Reg b) { return a.builder->instruction(Op::Add, a, b); }
inline Reg operator-(Reg a, Reg b) { return a.builder->instruction(Op::Sub, a, b); }
inline Reg operator*(Reg a, Reg b) { return a.builder->instruction(Op::Mul, a, b); }
inline Reg operator/(Reg a, Reg b) { return a.builder->instruction(Op::Div, a, b); }
inline Reg operator%(Reg a, Reg b) { return a.builder->instruction(Op::Rem, a, b); }
inline Reg operator&(Reg a, Reg b) { return a.builder->instruction(Op::And, a, b); }
inline Reg operator|(Reg a, Reg b) { return a.builder->instruction(Op::Or, a, b); }
inline Reg operator<(Reg a, Reg b) { return a.builder->instruction(Op::Less, a, b); }
inline Reg operator<=(Reg a, Reg b) { return a.builder->instruction(Op::LessEqual, a, b); }
inline Reg operator==(Reg a, Reg b) { return a.builder->instruction(Op::Equal, a, b); }
inline Reg operator-(Reg x) { return x.builder->instruction(Op::Neg, x); }
inline Reg operator~(Reg x) { return x.builder->instruction(Op::Not, x); }
inline Reg min(Reg a, Reg b) { return a.builder->instruction(Op::Min, a, b); }
inline Reg max(Reg a, Reg b) { return a.builder->instruction(Op::Max, a, b); }
inline Reg select(Reg condition, Reg a, Reg b) { return a.builder->select(condition, a, b); }
inline Reg fma(Reg a, Reg b, Reg c) { return a.builder->fused_multiply_add(a, b, c); }

template <class Number>
concept Arithmetic = std::is_arithmetic_v<Number>;

/// A C++ number as a constant of the type of `like`.
template <Arithmetic Number>
Reg constant(Reg like, Number number) {
  return is_float(like.dtype) ? like.builder->real(static_cast<double>(number), like.dtype)
                              : like.builder->integer(static_cast<int64_t>(number), like.dtype);
}
Reg operator+(Reg a, Arithmetic auto b) { return a + constant(a, b); }
Reg operator-(Reg a, Arithmetic auto b) { return a - constant(a, b); }
Reg operator*(Reg a, Arithmetic auto b) { return a * constant(a, b); }
Reg operator/(Reg a, Arithmetic auto b) { return a / constant(a, b); }
Reg operator%(Reg a, Arithmetic auto b) { return a % constant(a, b); }
Reg operator&(Reg a, Arithmetic auto b) { return a & constant(a, b); }
Reg operator<(Reg a, Arithmetic auto b) { return a < constant(a, b); }
Reg operator>=(Reg a, Arithmetic auto b) { return constant(a, b) <= a; }
Reg operator==(Reg a, Arithmetic auto b) { return a == constant(a, b); }
Reg min(Reg a, Arithmetic auto b) { return min(constant(a, b), a); }
Reg max(Reg a, Arithmetic auto b) { return max(constant(a, b), a); }
/// For an `a` that is not negative, and a positive `b`.
template <class Divisor>
Reg ceil_div(Reg a, Divisor b) {
  return (a + b - 1) / b;
}

}  // namespace supple::kernel
