#include "cpu/scope.h"

#include <cstring>
#include <unordered_set>

#include "kernel/elementwise.h"
#include "kernel/sizes.h"

namespace supple::cpu {
namespace {

using Kind = Term::Kind;

/// A sum takes this many steps before it is set aside, which bounds the growth of its error.
constexpr int64_t kSumBlock = 256;
constexpr int64_t kMaxUnrolledSteps = 9;

Size steps_of(const Term& reduction) {
  Size steps = 1;
  for (const Size loop : reduction.loops) steps = steps * loop.extent();
  return steps;
}

}  // namespace

void for_each_term(const Terms& terms, const Term* root,
                   const std::function<bool(const Term*)>& visit) {
  std::unordered_set<const Term*> seen;
  const std::function<void(const Term*)> walk = [&](const Term* term) {
    if (term == nullptr || !seen.insert(term).second || !visit(term)) return;
    for (const Size variable : term->size.variables()) walk(terms.lookup(variable));
    std::ranges::for_each(term->operands, walk);
  };
  walk(root);
}

bool is_contiguous_along(const Terms& terms, const Term* term, Size index) {
  bool contiguous = true;
  for_each_term(terms, term, [&](const Term* part) {
    if (part->kind == Kind::Load && part->depends_on(index))
      contiguous &= terms.stride(part->size, index) == Size(1);
    return part->depends_on(index);
  });
  return contiguous;
}

Scope Scope::with(Size index, Reg value) const {
  Scope inner = *this;
  inner.indices_.emplace_back(index, value);
  return inner;
}

Scope Scope::with_lanes(Size index, Reg first, Lanes lanes) const {
  Scope inner = with(index, first);
  inner.lane_index_ = index;
  inner.lanes_ = lanes;
  return inner;
}

Scope Scope::with_accumulator(Reg value) const {
  Scope inner = *this;
  inner.accumulator_ = value;
  return inner;
}

Reg Scope::leaf(Size size, bool all_lanes) {
  if (!size.has_index()) return frame_->size(size);
  if (const Term* position = frame_->kernel.terms.lookup(size)) {
    const Reg unclamped = term(position);
    return max(min(unclamped, frame_->size(size.extent() - 1)), 0);
  }
  const auto found =
      std::ranges::find(indices_.rbegin(), indices_.rend(), size, &std::pair<Size, Reg>::first);
  if (found == indices_.rend())
    throw InternalError("the index {} is used outside its loop", size.name());
  return all_lanes && size == lane_index_ ? found->second + frame_->b.lane_numbers(lanes_.count)
                                          : found->second;
}

Reg Scope::size(Size size) {
  return kernel::emit_size(frame_->b, size, [&](Size part) { return leaf(part, true); });
}

Reg Scope::first_lane(Size size) {
  return kernel::emit_size(frame_->b, size, [&](Size part) { return leaf(part, false); });
}

Reg Scope::term(const Term* term) {
  if (const auto found = terms_.find(term); found != terms_.end()) return found->second;
  const Reg result = compute(*term);
  return terms_[term] = result;
}

Reg Scope::compute(const Term& term) {
  switch (term.kind) {
    case Kind::Literal: return literal(term);
    case Kind::Position: return frame_->b.reinterpret(size(term.size), term.dtype);
    case Kind::Load: return load(term);
    case Kind::Guard: return guard(term);
    case Kind::Reduce: return reduce(term);
    case Kind::Accumulator: return accumulator_;
    case Kind::Apply: break;
  }
  std::vector<Reg> operands;
  operands.reserve(term.operands.size());
  for (const Term* operand : term.operands) operands.push_back(this->term(operand));
  return kernel::elementwise(term.op, term.dtype, operands,
                             std::bind_front(&Scope::library_call, this));
}

Reg Scope::literal(const Term& term) {
  Builder& b = frame_->b;
  if (compute_type(term.dtype) != term.dtype) return b.load(frame_->buffer(term.node), {}, true);
  if (is_float(term.dtype)) return b.real(splat_value(term.node).value_or(0), term.dtype);
  int64_t bits = 0;
  std::memcpy(&bits, term.node->data->bytes().data(), byte_width(term.dtype));
  return b.integer(term.dtype == DType::Bool && bits != 0 ? 1 : bits, term.dtype);
}

Reg Scope::load(const Term& term) {
  Builder& b = frame_->b;
  const Pointer base = frame_->buffer(term.node);
  if (!term.depends_on(lane_index_)) return b.load(base + size(term.size), {}, true);
  const std::optional<Size> stride = frame_->kernel.terms.stride(term.size, lane_index_);
  if (stride == Size(1)) return b.load(base + first_lane(term.size), lanes_, true);
  if (!stride) return b.gather(base, b.splat(size(term.size), lanes_.count), lanes_.mask);
  const Pointer first = base + first_lane(term.size);
  // Narrow offsets make one instruction of the gather, where wide ones make two.
  const bool narrow = stride->is_constant() && std::abs(stride->value()) < INT32_MAX / lanes_.count;
  const DType offset_type = narrow ? DType::I32 : DType::I64;
  return b.gather(first,
                  b.lane_numbers(lanes_.count, offset_type) * b.convert(size(*stride), offset_type),
                  lanes_.mask);
}

Reg Scope::guard(const Term& term) {
  Builder& b = frame_->b;
  const Reg holds =
      kernel::emit_condition(b, term.size, [&](Size part) { return leaf(part, true); });
  const Variable result(b.splat(kernel::identity(b, Op::Or, term.dtype),
                                term.depends_on(lane_index_) ? lanes_.count : 1));
  if (holds.lanes == 1) {
    b.branch(
        holds, [&] { result.set(Scope(*this).term(term.operands[0])); },
        [&] { result.set(Scope(*this).term(term.operands[1])); });
    return result.get();
  }
  for (const int side : {1, 0}) {
    Scope inner = *this;
    const Reg wanted = side == 0 ? holds : ~holds;
    inner.lanes_.mask = lanes_.mask ? lanes_.mask & wanted : wanted;
    const Term* part = term.operands[side];
    b.branch(part->kind == Kind::Literal ? b.integer(1, DType::Bool) : b.any(inner.lanes_.mask),
             [&] {
               const Reg value = inner.term(part);
               result.set(side == 1 ? value : select(wanted, value, result.get()));
             });
  }
  return result.get();
}

/// Under a vector loop each lane has its own reduction. Otherwise the lanes share one.
Reg Scope::reduce(const Term& term) {
  const bool along_lanes = !term.depends_on(lane_index_);
  const Reg start = kernel::identity(frame_->b, term.op, term.dtype);
  const Variable total(frame_->b.splat(start, frame_->target.lanes));
  Scope inner = *this;
  if (along_lanes) {
    inner.lane_index_ = 0;
    inner.lanes_ = {};
  }
  inner.accumulate(term, 0, total, along_lanes);
  return along_lanes ? kernel::combine_lanes(term.op, total.get()) : total.get();
}

void Scope::accumulate(const Term& term, size_t depth, const Variable& total, bool along_lanes) {
  Builder& b = frame_->b;
  if (depth == term.loops.size()) {
    const Reg value = this->term(term.operands[0]),
              combined = kernel::combine(term.op, total.get(), value);
    total.set(along_lanes && lanes_.mask ? select(lanes_.mask, combined, total.get()) : combined);
    return;
  }
  if (depth > 0) hoist_reductions(term.operands[0]);
  const Size loop = term.loops[depth];
  const bool vectorized = along_lanes && depth + 1 == term.loops.size();
  if (!vectorized && steps_of(term).bounds().high <= kMaxUnrolledSteps &&
      loop.extent().is_constant()) {
    for (int64_t i = 0; i < loop.extent().value(); ++i)
      with(loop, b.integer(i)).accumulate(term, depth + 1, total, along_lanes);
    return;
  }
  const auto run = [&](Reg begin, Reg end, const Variable& into) {
    if (!vectorized)
      return b.loop(begin, end, 1,
                    [&](Reg at) { with(loop, at).accumulate(term, depth + 1, into, along_lanes); });
    frame_->for_each_vector(
        begin, end, frame_->is_whole_vectors(loop.extent()), [&](Reg at, Lanes lanes) {
          with_lanes(loop, at, lanes).accumulate(term, depth + 1, into, along_lanes);
        });
  };
  const Reg extent = frame_->size(loop.extent());
  const int64_t block = kSumBlock * (vectorized ? frame_->target.lanes : 1);
  if (term.op != Op::Add || !is_float(term.dtype) || steps_of(term).bounds().high <= block)
    return run(b.integer(0), extent, total);
  b.loop(b.integer(0), extent, block, [&](Reg begin) {
    const Variable part(b.splat(kernel::identity(b, Op::Add, term.dtype), frame_->target.lanes));
    run(begin, min(begin + block, extent), part);
    total.set(total.get() + part.get());
  });
}

void Scope::hoist_reductions(const Term* root) {
  const auto is_known = [&](Size index) {
    return std::ranges::count(indices_, index, &std::pair<Size, Reg>::first) > 0;
  };
  std::vector<const Term*> ready;
  for_each_term(frame_->kernel.terms, root, [&](const Term* part) {
    if (part->kind == Kind::Reduce && std::ranges::all_of(part->indices, is_known))
      ready.push_back(part);
    return !terms_.contains(part) && part->kind != Kind::Guard;
  });
  // Inner reductions first, since the outer ones' loops use them.
  std::ranges::sort(ready, {}, &Term::number);
  for (const Term* reduction : ready) term(reduction);
}

void Scope::store_result() {
  hoist_reductions(frame_->kernel.term);
  const Reg value = term(frame_->kernel.term);
  frame_->b.store(frame_->destination() + first_lane(frame_->kernel.offset), value, lanes_);
}

Reg Scope::library_call(HostFunction function, Reg a, Reg b) {
  Builder& builder = frame_->b;
  const Lanes lanes{std::max(a.lanes, b.lanes)};
  const Pointer results = builder.stack(DType::F64, lanes.count);
  const Reg x = builder.convert(a, DType::F64), y = builder.convert(b, DType::F64);
  builder.loop(builder.integer(lanes.count), [&](Reg i) {
    const Reg first = builder.lane(x, i), second = builder.lane(y, i);
    builder.store(results + i,
                  builder.call_host(frame_->library_function(function), first, second));
  });
  return builder.convert(builder.load(results, lanes), a.dtype);
}

}  // namespace supple::cpu
