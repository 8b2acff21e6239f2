#include "frontend/aten/tensor.h"

#include <ranges>

#include "graph/index_map.h"
#include "ops/reduction.h"

namespace supple::aten {

/// The choice is made as in the example. It matters, and so becomes an assumption, only if one
/// side is written to and the other side is then read.
struct Tensor::Fork {
  Size condition;
  std::string location;
  std::array<bool, 2> written = {false, false};  // before it, and beyond it
  bool matters = false;
  bool is_guess = false;
};

struct Storage {
  Value value;
  bool held = false;
  std::vector<std::shared_ptr<Tensor::Fork>> forks{};
  bool layout_is_guess = false;
};

namespace {

using Decide = std::function<bool(Size)>;

Sizes dense_strides(const Shape& shape, const Axes& order) {
  Sizes strides(shape.size());
  Size stride = 1;
  for (const int axis : std::views::reverse(order)) {
    strides[axis] = stride;
    stride = stride * shape[axis];
  }
  return strides;
}

/// Whether the axes that a reshape merges follow one another in memory. Size 1 does not count.
Size are_adjacent(const Shape& shape, const Sizes& strides, const AxisGroup& group,
                  const Decide& is_one) {
  Size adjacent = 1;
  std::optional<size_t> outer;
  for (size_t axis = group.from_begin; axis < group.from_end; ++axis) {
    if (is_one(shape[axis])) continue;
    if (outer) adjacent = both(adjacent, eq(strides[*outer], strides[axis] * shape[axis]));
    outer = axis;
  }
  return adjacent;
}

/// Whether all its elements are one element, repeated.
bool is_uniform(Value value) {
  while (has(value->op, kView)) value = value.operand(0);
  return value.count() == 1;
}

/// Undoes an expansion of `source`. The new copies of an element all have one value.
void merge_copies(Value source, Value& value, Value& is_new) {
  ops::Over copies{{}, true};
  for (int axis = 0; axis < value.rank(); ++axis) {
    const int own = axis - value.rank() + source.rank();
    if (own < 0 || !source.graph().proves(eq(source.size(own), value.size(axis))))
      copies.axes.push_back(axis);
  }
  const Value newest =
      ops::extreme(ops::where(is_new, value, ops::lowest_like(value)), Op::Max, copies);
  is_new = build::reshape(ops::reduce(is_new, Op::Or, copies), source.shape());
  value = ops::where(is_new, build::reshape(newest, source.shape()), source);
}

}  // namespace

Axes channels_last(int rank) { return ops::moving_axis(rank, 1, -1); }

Tensor::Tensor(Value value) : Tensor(value, build::identity_permutation(value.rank())) {}

Tensor::Tensor(Value value, const Axes& memory_order)
    : storage_(std::make_shared<Storage>(Storage{value})),
      shape_(value.shape()),
      strides_(dense_strides(shape_, memory_order)) {}

Tensor Tensor::held(Value value, Sizes strides) {
  Tensor tensor(value);
  tensor.storage_->held = true;
  tensor.strides_ = std::move(strides);
  return tensor;
}

Graph& Tensor::graph() const { return storage_->value.graph(); }
DType Tensor::dtype() const { return storage_->value.dtype(); }

bool Tensor::is_beyond(const Fork* fork) const {
  return std::ranges::count(forks_taken_, fork) > 0;
}

void Tensor::derive_layout_from(const Tensor& operand, bool is_modelled) const {
  if (shares_storage(operand) || rank() < 2) return;
  const bool is_plain = operand.memory_order() == build::identity_permutation(operand.rank());
  storage_->layout_is_guess |= operand.storage_->layout_is_guess || (!is_modelled && !is_plain);
}

Axes Tensor::memory_order() const {
  Axes order = build::identity_permutation(rank());
  // An expanded axis has no place in memory, and leaves the order as it is.
  if (std::ranges::count(strides_, Size(0)) > 0) return order;
  std::ranges::stable_sort(order, std::greater(),
                           [&](int axis) { return typical_value(strides_[axis]); });
  return order;
}

Value Tensor::apply(const View& view, Value source) {
  if (const auto* permute = std::get_if<Permute>(&view))
    return build::transpose(source, permute->order);
  if (const auto* slice = std::get_if<Slice>(&view))
    return ops::slice(source, slice->axis, slice->range);
  if (const auto* reshape = std::get_if<Reshape>(&view))
    return build::reshape(source, reshape->shape);
  return ops::broadcast_to(source, std::get<Expand>(view).shape);
}

Value Tensor::undo(const View& view, Value source, Value updated) {
  if (const auto* permute = std::get_if<Permute>(&view))
    return build::transpose(updated, build::inverse(permute->order));
  if (const auto* slice = std::get_if<Slice>(&view))
    return ops::replace_slice(source, updated, slice->axis, slice->range);
  return build::reshape(updated, source.shape());
}

void Tensor::require_distinct_elements() const {
  const Shape sizes = shape();
  for (int axis = 0; axis < rank(); ++axis) {
    if (strides_[axis] != 0) continue;
    graph().require(either(le(sizes[axis], 1), eq(product(sizes), 0)),
                    "cannot write to an expanded tensor, whose elements share memory");
  }
}

Value Tensor::read() const {
  for (const auto& fork : storage_->forks) {
    if (fork->matters || !fork->written[is_beyond(fork.get()) ? 0 : 1]) continue;
    if (fork->is_guess) {
      throw CompileError(
          "the result depends on whether PyTorch makes a view or a copy in {}, which Supple cannot "
          "tell; use view() or clone() there",
          fork->location);
    }
    fork->matters = true;
    graph().needs_contiguous_inputs = true;
    graph().add_check(
        {Check::Kind::Assumption, fork->condition,
         Message::of("for these sizes PyTorch may choose otherwise between a view and a copy"),
         fork->location});
  }
  Value value = storage_->value;
  for (const View& view : views_) value = apply(view, value);
  return value;
}

void Tensor::write(Value value) const {
  if (storage_->held) {
    throw CompileError(
        "writes to a buffer or another tensor that the model holds, which is not supported; is the "
        "model in eval() mode?");
  }
  Values sources = {storage_->value};
  for (const View& view : views_) sources.push_back(apply(view, sources.back()));
  if (!is_uniform(value)) require_distinct_elements();
  value = ops::broadcast_to(build::convert(value, dtype()), shape());
  const auto flags = [&](bool flag, const Shape& shape) {
    return ops::broadcast_to(ops::scalar(graph(), DType::Bool, flag ? 1 : 0), shape);
  };
  // Which elements are new matters only where an expansion must be undone.
  const bool expands = std::ranges::any_of(
      views_, [](const View& view) { return std::holds_alternative<Expand>(view); });
  Value is_new = expands ? flags(true, shape()) : Value();
  for (size_t i = views_.size(); i-- > 0;) {
    if (std::holds_alternative<Expand>(views_[i])) {
      merge_copies(sources[i], value, is_new);
      continue;
    }
    value = undo(views_[i], sources[i], value);
    if (expands) is_new = undo(views_[i], flags(false, sources[i].shape()), is_new);
  }
  storage_->value = value;
  for (const auto& fork : storage_->forks) fork->written[is_beyond(fork.get()) ? 1 : 0] = true;
}

Tensor Tensor::with_view(View view, Sizes strides) const {
  Tensor result = *this;
  result.views_.push_back(std::move(view));
  Value value = storage_->value;
  for (const View& each : result.views_) value = apply(each, value);
  result.shape_ = value.shape();
  result.strides_ = std::move(strides);
  return result;
}

Tensor Tensor::permute(const Axes& order) const {
  if (!std::ranges::is_permutation(order, build::identity_permutation(rank()))) {
    throw CompileError("{} is not an order of {} dimensions", order, rank());
  }
  return with_view(Permute{order}, build::permuted(strides_, order));
}

Tensor Tensor::slice(int axis, const ops::Range& range) const {
  Sizes strides = strides_;
  strides[axis] = strides[axis] * range.step;
  return with_view(Slice{axis, range}, strides);
}

Tensor Tensor::select(int axis, Size position) const {
  const Tensor one = slice(axis, {ops::checked_position(graph(), position, size(axis), axis), 1});
  return one.with_view(Reshape{ops::without_axis(one.shape_, axis)},
                       ops::without_axis(strides_, axis));
}

Tensor Tensor::unsqueeze(int64_t axis) const {
  const int at = normalize_axis(axis, rank() + 1);
  return with_view(Reshape{ops::with_axis(shape_, at, 1)},
                   ops::with_axis(strides_, at, at < rank() ? strides_[at] * shape_[at] : 1));
}

Tensor Tensor::expand(const Shape& shape) const {
  Tensor result = with_view(Expand{shape}, Sizes(shape.size()));
  for (int i = 1; i <= rank(); ++i) {
    if (graph().proves(eq(size(-i), result.size(-i))))
      result.strides_[shape.size() - i] = strides_[rank() - i];
  }
  return result;
}

Tensor Tensor::view(const Shape& shape) const {
  Tensor result = with_view(Reshape{shape}, Sizes(shape.size()));
  const Shape from = this->shape(), to = result.shape();
  for (const AxisGroup& group : reshape_groups(from, to)) {
    Size stride = 1;
    for (size_t axis = group.from_begin; axis < group.from_end; ++axis) {
      if (from[axis] != 1) stride = strides_[axis];
    }
    for (size_t axis = group.to_end; axis-- > group.to_begin;) {
      result.strides_[axis] = stride;
      stride = stride * to[axis];
    }
  }
  return result;
}

Tensor Tensor::fork(const std::function<Size(const Decide&)>& can_alias,
                    const std::function<Tensor(bool)>& make) const {
  Size condition = 1;
  const auto as_in_example = [&](Size question) {
    const bool answer = graph().example_value(question).value_or(0) != 0;
    condition = both(condition, answer ? question : negate(question));
    return answer;
  };
  const bool aliases =
      graph().proves(can_alias([](Size size) { return size == 1; })) ||
      as_in_example(can_alias([&](Size size) { return as_in_example(eq(size, 1)); }));
  Tensor result = make(aliases);
  const auto fork = std::make_shared<Fork>(Fork{condition, graph().location()});
  fork->is_guess = storage_->layout_is_guess;
  storage_->forks.push_back(fork);
  result.storage_->forks = storage_->forks;
  result.forks_taken_ = forks_taken_;
  result.forks_taken_.push_back(fork.get());
  return result;
}

Tensor Tensor::reshape(const Shape& shape) const {
  const Tensor viewed = view(shape);
  const Shape from = this->shape();
  if (viewed.shape() == from) return *this;
  const auto can_alias = [&](const Decide& is_one) {
    Size all = 1;
    for (const AxisGroup& group : reshape_groups(from, viewed.shape())) {
      all = both(all, are_adjacent(from, strides(), group, is_one));
    }
    return all;
  };
  return fork(can_alias, [&](bool aliases) { return aliases ? viewed : Tensor(viewed.read()); });
}

Tensor Tensor::contiguous(const Axes& memory_order) const {
  const auto can_alias = [&](const Decide& is_one) {
    const Sizes dense = dense_strides(shape(), memory_order), actual = strides();
    Size all = 1;
    for (int axis = 0; axis < rank(); ++axis) {
      if (!is_one(size(axis))) all = both(all, eq(actual[axis], dense[axis]));
    }
    return all;
  };
  return fork(can_alias,
              [&](bool aliases) { return aliases ? *this : Tensor(read(), memory_order); });
}

}  // namespace supple::aten
