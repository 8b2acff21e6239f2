#include "codegen/scope.h"

#include <cstring>

#include "codegen/analysis.h"
#include "kernel/elementwise.h"
#include "kernel/sizes.h"

namespace supple::codegen {

using Kind = Term::Kind;

namespace {

/// The last vector is read early, so that it ends with the last element that is wanted.
Reg load_every(Pointer first, int stride, int lanes) {
  Builder& b = *first.builder;
  Reg result;
  for (int part = 0; part < stride; ++part) {
    const int start = std::min(part * lanes, (stride - 1) * (lanes - 1));
    const Reg vector = b.load(first + start, {lanes}, true);
    std::vector<int> picks(lanes);
    for (int i = 0; i < lanes; ++i)
      picks[i] = i * stride / lanes == part ? lanes + (i * stride) - start : i;
    result = b.shuffle(result ? result : vector, vector, picks);
  }
  return result;
}

}  // namespace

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

Scope Scope::without_lanes() const {
  Scope inner = *this;
  inner.lane_index_ = 0;
  inner.lanes_ = {};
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
    case Kind::Reduce: return frame_->reduce(*this, term);
    case Kind::Accumulator: return accumulator_;
    case Kind::Apply: break;
  }
  std::vector<Reg> operands;
  operands.reserve(term.operands.size());
  for (const Term* operand : term.operands) operands.push_back(this->term(operand));
  return kernel::elementwise(term.op, term.dtype, operands,
                             std::bind_front(&Frame::library_call, frame_));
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
  if (stride->bounds() == Interval{0, 1}) {
    // Whether this operand broadcasts is known only at run time.
    const Variable value(b.splat(kernel::identity(b, Op::Or, term.dtype), lanes_.count));
    b.branch(
        size(*stride) == 0, [&] { value.set(b.load(first, {}, true)); },
        [&] { value.set(b.load(first, lanes_, true)); });
    return value.get();
  }
  if (!lanes_.mask && term.dtype != DType::Bool && stride->is_constant() && stride->value() > 1 &&
      stride->value() <= kShortStride)
    return load_every(first, static_cast<int>(stride->value()), lanes_.count);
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

std::pair<Reg, Reg> Scope::taps_inside(const WindowAxis& axis) {
  const Reg first = size(axis.first), dilation = frame_->size(axis.dilation);
  const Reg begin = ceil_div(max(-first, 0), dilation);
  return {begin, min(ceil_div(max(frame_->size(axis.extent) - first, 0), dilation), axis.taps)};
}

}  // namespace supple::codegen
