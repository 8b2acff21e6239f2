#include "kernel/builder.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include <bit>

#include "base/bytes.h"
#include "base/error.h"

namespace supple::kernel {

/// A GPU's address spaces.
constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

struct Builder::State {
  explicit State(llvm::Function* function)
      : function(function),
        context(function->getContext()),
        ir(context),
        entry(llvm::BasicBlock::Create(context, "", function)) {
    llvm::BasicBlock* body = block();
    ir.SetInsertPoint(entry);
    ir.CreateBr(body);
    ir.SetInsertPoint(body);
  }

  bool is_gpu() const { return function->getCallingConv() == llvm::CallingConv::PTX_Kernel; }

  llvm::BasicBlock* block() { return llvm::BasicBlock::Create(context, "", function); }

  static llvm::Type* widen(llvm::Type* scalar, int lanes) {
    return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
  }

  llvm::Type* type(DType dtype, int lanes = 1) {
    if (dtype == DType::F32) return widen(ir.getFloatTy(), lanes);
    if (dtype == DType::F64) return widen(ir.getDoubleTy(), lanes);
    return widen(ir.getIntNTy(dtype == DType::Bool ? 1 : 8 * byte_width(dtype)), lanes);
  }

  /// What memory holds: bools are bytes, and 16-bit floats are their bits.
  static DType stored(DType dtype) {
    return dtype == DType::Bool ? DType::U8 : compute_type(dtype) != dtype ? DType::U16 : dtype;
  }

  llvm::Value* allocate(llvm::Type* type, int64_t count) {
    llvm::IRBuilder<> top(entry, entry->begin());
    llvm::AllocaInst* slot = top.CreateAlloca(type, count == 1 ? nullptr : top.getInt64(count));
    if (count > 1) slot->setAlignment(llvm::Align(kAlignment));
    return slot;
  }

  /// Read-only zeros or, in the shared space, uninitialised memory.
  llvm::Value* global_array(uint64_t bytes, unsigned space) {
    llvm::Module& module = *function->getParent();
    const std::string name = fmt::format("array_{}_{}", space, bytes);
    if (llvm::GlobalVariable* known = module.getNamedGlobal(name)) return known;
    llvm::Type* type = llvm::ArrayType::get(ir.getInt8Ty(), bytes);
    const bool is_shared = space == kSharedSpace;
    auto* global = new llvm::GlobalVariable(
        module, type, !is_shared, llvm::GlobalValue::InternalLinkage,
        is_shared ? llvm::UndefValue::get(type) : llvm::Constant::getNullValue(type), name, nullptr,
        llvm::GlobalValue::NotThreadLocal, space);
    global->setAlignment(llvm::Align(kAlignment));
    return global;
  }

  Reg from_memory(Reg bits, DType dtype) {
    Builder& b = *bits.builder;
    if (dtype == DType::Bool) return ~(bits == 0);
    if (dtype == DType::BF16)
      return b.reinterpret(b.shift_left(b.convert(bits, DType::U32), 16), DType::F32);
    if (dtype != DType::F16) return bits;
    llvm::Value* half = ir.CreateBitCast(bits.value, widen(ir.getHalfTy(), bits.lanes));
    return {&b, ir.CreateFPExt(half, type(DType::F32, bits.lanes)), DType::F32, bits.lanes};
  }

  Reg to_memory(Reg x, DType dtype) {
    Builder& b = *x.builder;
    if (dtype == DType::BF16) {
      const Reg bits = b.reinterpret(x, DType::U32);
      const Reg nearest_even = b.shift_right(bits + 0x7fff + (b.shift_right(bits, 16) & 1), 16);
      return b.convert(b.select(x == x, nearest_even, b.integer(0x7fc0, DType::U32)), DType::U16);
    }
    if (dtype != DType::F16) return b.convert(x, stored(dtype));
    llvm::Value* half = ir.CreateFPTrunc(x.value, widen(ir.getHalfTy(), x.lanes));
    return {&b, ir.CreateBitCast(half, type(DType::U16, x.lanes)), DType::U16, x.lanes};
  }

  llvm::Value* float_instruction(Op op, llvm::Value* a, llvm::Value* b) {
    switch (op) {
      case Op::Neg: return ir.CreateFNeg(a);
      case Op::Abs: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, a);
      case Op::Floor: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::floor, a);
      case Op::Ceil: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::ceil, a);
      case Op::Round: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::roundeven, a);
      case Op::Trunc: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::trunc, a);
      case Op::Sqrt: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, a);
      case Op::Add: return ir.CreateFAdd(a, b);
      case Op::Sub: return ir.CreateFSub(a, b);
      case Op::Mul: return ir.CreateFMul(a, b);
      case Op::Div: return ir.CreateFDiv(a, b);
      case Op::Min: return ir.CreateSelect(ir.CreateFCmpOLT(a, b), a, b);
      case Op::Max: return ir.CreateSelect(ir.CreateFCmpOGT(a, b), a, b);
      case Op::Equal: return ir.CreateFCmpOEQ(a, b);
      case Op::Less: return ir.CreateFCmpOLT(a, b);
      case Op::LessEqual: return ir.CreateFCmpOLE(a, b);
      default: throw InternalError("{} is no instruction on floats", info(op).name);
    }
  }

  llvm::Value* integer_instruction(Op op, bool sign, llvm::Value* a, llvm::Value* b) {
    switch (op) {
      case Op::Neg: return ir.CreateNeg(a);
      case Op::Abs:
        return sign ? ir.CreateBinaryIntrinsic(llvm::Intrinsic::abs, a, ir.getFalse()) : a;
      case Op::Not: return ir.CreateNot(a);
      case Op::Add: return ir.CreateAdd(a, b);
      case Op::Sub: return ir.CreateSub(a, b);
      case Op::Mul: return ir.CreateMul(a, b);
      case Op::Div: return sign ? ir.CreateSDiv(a, b) : ir.CreateUDiv(a, b);
      case Op::Rem: return sign ? ir.CreateSRem(a, b) : ir.CreateURem(a, b);
      case Op::Min:
        return ir.CreateBinaryIntrinsic(sign ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, a, b);
      case Op::Max:
        return ir.CreateBinaryIntrinsic(sign ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, a, b);
      case Op::And: return ir.CreateAnd(a, b);
      case Op::Or: return ir.CreateOr(a, b);
      case Op::Xor: return ir.CreateXor(a, b);
      case Op::ShiftLeft: return ir.CreateShl(a, b);
      case Op::ShiftRight: return sign ? ir.CreateAShr(a, b) : ir.CreateLShr(a, b);
      case Op::Equal: return ir.CreateICmpEQ(a, b);
      case Op::Less: return sign ? ir.CreateICmpSLT(a, b) : ir.CreateICmpULT(a, b);
      case Op::LessEqual: return sign ? ir.CreateICmpSLE(a, b) : ir.CreateICmpULE(a, b);
      default: throw InternalError("{} is no instruction on integers", info(op).name);
    }
  }

  llvm::Function* function;
  llvm::LLVMContext& context;
  llvm::IRBuilder<> ir;
  llvm::BasicBlock* entry;
};

Pointer Pointer::operator+(Reg elements) const {
  Builder::State& s = *builder->state_;
  return {builder, s.ir.CreateGEP(s.type(Builder::State::stored(dtype)), value, elements.value),
          dtype};
}

Pointer Pointer::operator+(int64_t elements) const { return *this + builder->integer(elements); }

Reg Pointer::address() const {
  llvm::IRBuilder<>& ir = builder->state_->ir;
  return {builder, ir.CreatePtrToInt(value, ir.getInt64Ty())};
}

Variable::Variable(Reg initial) : slot_(initial) {
  slot_.value = initial.builder->state_->allocate(initial.value->getType(), 1);
  set(initial);
}

Reg Variable::get() const {
  Builder::State& s = *slot_.builder->state_;
  return {slot_.builder, s.ir.CreateLoad(s.type(slot_.dtype, slot_.lanes), slot_.value),
          slot_.dtype, slot_.lanes};
}

void Variable::set(Reg value) const {
  slot_.builder->state_->ir.CreateStore(slot_.builder->splat(value, slot_.lanes).value,
                                        slot_.value);
}

Builder::Builder(Function function) : state_(std::make_unique<State>(function.handle)) {}
Builder::~Builder() { state_->ir.CreateRetVoid(); }

Reg Builder::parameter(int position) { return {this, state_->function->getArg(position)}; }

Pointer Builder::pointer_parameter(int position, DType dtype) {
  return {this, state_->function->getArg(position), dtype};
}

Reg Builder::integer(int64_t value, DType dtype) {
  const unsigned bits = state_->type(dtype)->getIntegerBitWidth();
  return {this,
          llvm::ConstantInt::get(state_->context, llvm::APInt(64, value, true).zextOrTrunc(bits)),
          dtype};
}

Reg Builder::real(double value, DType dtype) {
  return {this, llvm::ConstantFP::get(state_->type(dtype), value), dtype};
}

Reg Builder::lane_numbers(int lanes, DType dtype) {
  std::vector<llvm::Constant*> numbers;
  numbers.reserve(lanes);
  for (int i = 0; i < lanes; ++i) numbers.push_back(llvm::ConstantInt::get(state_->type(dtype), i));
  return {this, lanes == 1 ? numbers[0] : llvm::ConstantVector::get(numbers), dtype, lanes};
}

Reg Builder::splat(Reg x, int lanes) {
  if (x.lanes == lanes) return x;
  if (x.lanes != 1) throw InternalError("cannot mix vectors of {} and {} lanes", x.lanes, lanes);
  return {this, state_->ir.CreateVectorSplat(lanes, x.value), x.dtype, lanes};
}

Reg Builder::instruction(Op op, Reg a, Reg b) {
  if (b) {
    if (a.dtype != b.dtype)
      throw InternalError("{} mixes {} and {}", info(op).name, name(a.dtype), name(b.dtype));
    a = splat(a, std::max(a.lanes, b.lanes));
    b = splat(b, a.lanes);
  }
  llvm::Value* result = is_float(a.dtype)
                            ? state_->float_instruction(op, a.value, b.value)
                            : state_->integer_instruction(op, is_signed(a.dtype), a.value, b.value);
  const bool compares = op == Op::Equal || op == Op::Less || op == Op::LessEqual;
  return {this, result, compares ? DType::Bool : a.dtype, a.lanes};
}

Reg Builder::select(Reg condition, Reg a, Reg b) {
  const int lanes = std::max({condition.lanes, a.lanes, b.lanes});
  a = splat(a, lanes);
  b = splat(b, lanes);
  return {this, state_->ir.CreateSelect(condition.value, a.value, b.value), a.dtype, lanes};
}

Reg Builder::fused_multiply_add(Reg a, Reg b, Reg c) {
  const int lanes = std::max({a.lanes, b.lanes, c.lanes});
  const std::array operands = {splat(a, lanes).value, splat(b, lanes).value, splat(c, lanes).value};
  return {this,
          state_->ir.CreateIntrinsic(llvm::Intrinsic::fma, {operands[0]->getType()}, operands),
          a.dtype, lanes};
}

Reg Builder::shift_left(Reg x, int bits) {
  return {this, state_->ir.CreateShl(x.value, bits), x.dtype, x.lanes};
}

Reg Builder::shift_right(Reg x, int bits) {
  llvm::IRBuilder<>& ir = state_->ir;
  return {this, is_signed(x.dtype) ? ir.CreateAShr(x.value, bits) : ir.CreateLShr(x.value, bits),
          x.dtype, x.lanes};
}

Reg Builder::convert(Reg x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (dtype == DType::Bool) return ~(x == 0);
  if (compute_type(dtype) != dtype)
    return state_->from_memory(state_->to_memory(convert(x, DType::F32), dtype), dtype);
  llvm::IRBuilder<>& ir = state_->ir;
  llvm::Type* type = state_->type(dtype, x.lanes);
  const auto made = [&](llvm::Value* value) { return Reg{this, value, dtype, x.lanes}; };
  if (!is_float(x.dtype)) {
    if (!is_float(dtype)) return made(ir.CreateIntCast(x.value, type, is_signed(x.dtype)));
    return made(is_signed(x.dtype) ? ir.CreateSIToFP(x.value, type)
                                   : ir.CreateUIToFP(x.value, type));
  }
  if (is_float(dtype)) return made(ir.CreateFPCast(x.value, type));
  // Narrow integers wrap, as they do in C on common processors.
  if (byte_width(dtype) < 4) return convert(convert(x, DType::I32), dtype);
  if (dtype == DType::U32) return convert(convert(x, DType::I64), dtype);
  return made(ir.CreateFreeze(is_signed(dtype) ? ir.CreateFPToSI(x.value, type)
                                               : ir.CreateFPToUI(x.value, type)));
}

Reg Builder::reinterpret(Reg x, DType dtype) {
  return {this, state_->ir.CreateBitCast(x.value, state_->type(dtype, x.lanes)), dtype, x.lanes};
}

Reg Builder::any(Reg mask) {
  return mask.lanes == 1 ? mask : Reg{this, state_->ir.CreateOrReduce(mask.value), DType::Bool};
}

Reg Builder::count(Reg mask) {
  llvm::IRBuilder<>& ir = state_->ir;
  llvm::Value* bits =
      ir.CreateZExt(ir.CreateBitCast(mask.value, ir.getIntNTy(mask.lanes)), ir.getInt64Ty());
  return {this, ir.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits)};
}

Reg Builder::shuffle(Reg a, Reg b, std::span<const int> picks) {
  return {
      this,
      state_->ir.CreateShuffleVector(a.value, b.value, llvm::ArrayRef(picks.data(), picks.size())),
      a.dtype, static_cast<int>(picks.size())};
}

Reg Builder::lane(Reg vector, Reg position) {
  return vector.lanes == 1
             ? vector
             : Reg{this, state_->ir.CreateExtractElement(vector.value, position.value),
                   vector.dtype};
}

Pointer Builder::pointer(Reg address, DType dtype) {
  llvm::Type* type = state_->ir.getPtrTy(state_->is_gpu() ? kGlobalSpace : 0);
  return {this, state_->ir.CreateIntToPtr(address.value, type), dtype};
}

Pointer Builder::stack(DType dtype, int64_t count) {
  return {this, state_->allocate(state_->type(State::stored(dtype)), count), dtype};
}

Pointer Builder::zeros(int64_t count) {
  constexpr uint64_t kLeast = 1024;
  const uint64_t rounded = std::bit_ceil(std::max<uint64_t>(count, kLeast));
  return {this, state_->global_array(rounded * sizeof(float), 0), DType::F32};
}

Pointer Builder::shared(DType dtype, int64_t count) {
  return {this, state_->global_array(count * byte_width(dtype), kSharedSpace), dtype};
}

Reg Builder::load(Pointer from, Lanes lanes, bool fixed) {
  State& s = *state_;
  const DType stored = State::stored(from.dtype);
  llvm::Type* type = s.type(stored, lanes.count);
  const llvm::Align alignment(s.is_gpu() ? byte_width(stored) : 1);
  llvm::Instruction* loaded = nullptr;
  if (lanes.mask && lanes.count > 1) {
    loaded = s.ir.CreateMaskedLoad(type, from.value, alignment, lanes.mask.value,
                                   llvm::Constant::getNullValue(type));
  } else {
    loaded = s.ir.CreateAlignedLoad(type, from.value, alignment);
    if (fixed)
      loaded->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(s.context, {}));
  }
  return s.from_memory({this, loaded, stored, lanes.count}, from.dtype);
}

Reg Builder::gather(Pointer base, Reg offsets, Reg mask) {
  State& s = *state_;
  const DType stored = State::stored(base.dtype);
  llvm::Type* type = s.type(stored, offsets.lanes);
  llvm::Value* loaded = s.ir.CreateMaskedGather(type, (base + offsets).value, llvm::Align(1),
                                                mask.value, llvm::Constant::getNullValue(type));
  return s.from_memory({this, loaded, stored, offsets.lanes}, base.dtype);
}

void Builder::store(Pointer to, Reg value, Lanes lanes) {
  const Reg bits = state_->to_memory(splat(value, std::max(lanes.count, value.lanes)), to.dtype);
  const llvm::Align alignment(byte_width(to.dtype));
  if (lanes.mask) {
    state_->ir.CreateMaskedStore(bits.value, to.value, alignment, lanes.mask.value);
  } else {
    state_->ir.CreateAlignedStore(bits.value, to.value, alignment);
  }
}

void Builder::store_packed(Pointer to, Reg value, Reg mask) {
  state_->ir.CreateIntrinsic(state_->ir.getVoidTy(), llvm::Intrinsic::masked_compressstore,
                             {value.value, to.value, mask.value});
}

void Builder::prefetch(Pointer at, Cache cache) {
  llvm::IRBuilder<>& ir = state_->ir;
  ir.CreateIntrinsic(
      llvm::Intrinsic::prefetch, {ir.getPtrTy()},
      {at.value, ir.getInt32(0), ir.getInt32(cache == Cache::Nearest ? 3 : 2), ir.getInt32(1)});
}

void Builder::loop(Reg begin, Reg end, Reg step, const std::function<void(Reg)>& body) {
  llvm::IRBuilder<>& ir = state_->ir;
  const auto* first = llvm::dyn_cast<llvm::ConstantInt>(begin.value);
  const auto* last = llvm::dyn_cast<llvm::ConstantInt>(end.value);
  const auto* stride = llvm::dyn_cast<llvm::ConstantInt>(step.value);
  if (first != nullptr && last != nullptr && stride != nullptr &&
      last->getSExtValue() - first->getSExtValue() <= stride->getSExtValue()) {
    if (last->getSExtValue() > first->getSExtValue()) body(begin);
    return;
  }
  // Testing at the bottom lets LLVM hoist the loads that every trip makes.
  branch(begin < end, [&] {
    llvm::BasicBlock *before = ir.GetInsertBlock(), *top = state_->block();
    ir.CreateBr(top);
    ir.SetInsertPoint(top);
    llvm::PHINode* counter = ir.CreatePHI(ir.getInt64Ty(), 2);
    counter->addIncoming(begin.value, before);
    body({this, counter});
    llvm::Value* next = ir.CreateNSWAdd(counter, step.value);
    counter->addIncoming(next, ir.GetInsertBlock());
    llvm::BasicBlock* after = state_->block();
    ir.CreateCondBr(ir.CreateICmpSLT(next, end.value), top, after);
    ir.SetInsertPoint(after);
  });
}

void Builder::branch(Reg condition, const std::function<void()>& then,
                     const std::function<void()>& otherwise) {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition.value)) {
    if (const auto& taken = known->isOne() ? then : otherwise) taken();
    return;
  }
  llvm::IRBuilder<>& ir = state_->ir;
  llvm::BasicBlock *yes = state_->block(), *no = state_->block(), *after = state_->block();
  ir.CreateCondBr(condition.value, yes, no);
  for (const auto& [block, fill] : {std::pair(yes, &then), std::pair(no, &otherwise)}) {
    ir.SetInsertPoint(block);
    if (*fill) (*fill)();
    ir.CreateBr(after);
  }
  ir.SetInsertPoint(after);
}

void Builder::call(Function function, std::span<llvm::Value* const> arguments) {
  state_->ir.CreateCall(function.handle, llvm::ArrayRef(arguments.data(), arguments.size()));
}

Reg Builder::call_host(Reg address, Reg a, Reg b) {
  llvm::Type* real = state_->ir.getDoubleTy();
  auto* type = llvm::FunctionType::get(real, {real, real}, false);
  return {this, state_->ir.CreateCall(type, pointer(address, DType::U8).value, {a.value, b.value}),
          DType::F64};
}

Reg Builder::intrinsic(std::string_view name, DType result, std::span<const Reg> operands) {
  std::vector<llvm::Value*> values;
  std::vector<llvm::Type*> types;
  for (const Reg operand : operands) types.push_back(values.emplace_back(operand.value)->getType());
  auto* type = llvm::FunctionType::get(state_->type(result), types, false);
  return {
      this,
      state_->ir.CreateCall(state_->function->getParent()->getOrInsertFunction(name, type), values),
      result};
}

void Builder::barrier() {
  // The intrinsic's name differs between versions of LLVM.
  auto* type = llvm::FunctionType::get(state_->ir.getVoidTy(), false);
  state_->ir.CreateCall(llvm::InlineAsm::get(type, "bar.sync 0;", "~{memory}", true))
      ->setConvergent();
}

Reg Builder::at_entry(const std::function<Reg()>& make) {
  const llvm::IRBuilderBase::InsertPointGuard restore(state_->ir);
  state_->ir.SetInsertPoint(state_->entry->getTerminator());
  return make();
}

}  // namespace supple::kernel
