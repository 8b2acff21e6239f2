#include "frontend/aten/tensor.h"

#include <ranges>

#include "graph/index_map.h"
#include "ops/bits.h"
#include "ops/reduction.h"
#include "ops/scatter.h"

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
  Sizes strides{};
  bool is_external = false;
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

/// Undoes a gather from `source`. `places` says where in it each element came from.
void put_back(Value source, Value places, Value& value, Value& is_new) {
  const auto column = [](Value x) { return build::reshape(x, {x.count(), 1}); };
  places = build::reshape(ops::where(is_new, places, ops::like(places, -1)), {places.count()});
  const auto put = [&](Value old, Value updates) {
    return build::reshape(build::scatter(column(old), places, column(updates), ops::kReplace),
                          source.shape());
  };
  value = put(source, value);
  is_new = put(ops::broadcast_to(ops::like(is_new, 0), source.shape()), is_new);
}

/// Outermost first. Equal strides put a dimension of size 1 inside.
Axes order_of(const Shape& shape, const Sizes& strides) {
  Axes order = build::identity_permutation(static_cast<int>(shape.size()));
  std::ranges::stable_sort(order, std::greater(), [&](int axis) {
    return std::pair(typical_value(strides[axis]), shape[axis] != 1);
  });
  return order;
}

}  // namespace

std::optional<Axes> dense_order(const Graph& graph, const Shape& shape, const Sizes& strides) {
  Axes order = order_of(shape, strides);
  const Sizes dense = dense_strides(shape, order);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!graph.proves(either(eq(shape[axis], 1), eq(strides[axis], dense[axis]))))
      return std::nullopt;
  }
  return order;
}

Axes channels_last(int rank) { return ops::moving_axis(rank, 1, -1); }

Tensor::Tensor(Value value) : Tensor(value, build::identity_permutation(value.rank())) {
  storage_->is_external = value.is(Op::Input);
}

Tensor::Tensor(Value value, const Axes& memory_order)
    : storage_(std::make_shared<Storage>(Storage{value})),
      dtype_(value.dtype()),
      shape_(value.shape()),
      strides_(dense_strides(shape_, memory_order)) {
  storage_->strides = strides_;
}

Tensor Tensor::held(Value value, Sizes strides) {
  Tensor tensor(value);
  tensor.storage_->is_external = true;
  tensor.storage_->strides = tensor.strides_ = std::move(strides);
  return tensor;
}

Graph& Tensor::graph() const { return storage_->value.graph(); }
bool Tensor::is_external() const { return storage_->is_external && views_.empty(); }

template <class Kind>
bool Tensor::has_view() const {
  return std::ranges::any_of(views_,
                             [](const View& view) { return std::holds_alternative<Kind>(view); });
}

bool Tensor::is_beyond(const Fork* fork) const {
  return std::ranges::count(forks_taken_, fork) > 0;
}

void Tensor::derive_layout_from(const Tensor& operand, bool is_modelled) const {
  if (shares_storage(operand) || rank() < 2) return;
  const bool is_plain = operand.memory_order() == build::identity_permutation(operand.rank());
  storage_->layout_is_guess |= operand.storage_->layout_is_guess || (!is_modelled && !is_plain);
}

Tensor Tensor::with_guessed_layout() const {
  storage_->layout_is_guess |= rank() >= 2;
  return *this;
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
  if (const auto* reinterpret = std::get_if<Reinterpret>(&view))
    return ops::reinterpret(source, reinterpret->dtype);
  if (std::holds_alternative<Conjugate>(view)) {
    const Value signs = build::iota(source.graph(), {2}, 1 - build::axis_variable(0) * 2);
    return source * build::convert(signs, source.dtype());
  }
  if (const auto* pick = std::get_if<Pick>(&view)) {
    Values positions;
    positions.reserve(pick->positions.size());
    for (const Size position : pick->positions)
      positions.push_back(build::iota(source.graph(), pick->shape, position));
    return build::gather(source, positions, pick->axes);
  }
  return ops::broadcast_to(source, std::get<Expand>(view).shape);
}

Value Tensor::undo(const View& view, Value source, Value updated) {
  if (const auto* permute = std::get_if<Permute>(&view))
    return build::transpose(updated, build::inverse(permute->order));
  if (const auto* slice = std::get_if<Slice>(&view))
    return ops::replace_slice(source, updated, slice->axis, slice->range);
  if (std::holds_alternative<Reinterpret>(view)) return ops::reinterpret(updated, source.dtype());
  if (std::holds_alternative<Conjugate>(view) && is_float(updated.dtype()))
    return apply(view, updated);
  return build::reshape(updated, source.shape());
}

void Tensor::require_distinct_elements() const {
  const Shape sizes = shape();
  for (int axis = 0; axis < rank(); ++axis) {
    if (strides_[axis] != 0) continue;
    graph().require(either(le(sizes[axis], 1), eq(product(sizes), 0)),
                    "cannot write to an expanded tensor, whose elements share memory");
  }
  if (!has_view<Pick>()) return;
  // Each stride must step over all that the smaller ones reach. They are ordered as in the example.
  const Sizes steps = strides();
  Axes order = build::identity_permutation(rank());
  std::ranges::stable_sort(order, {}, [&](int axis) {
    return graph().example_value(steps[axis]).value_or(typical_value(steps[axis]));
  });
  Size reach = 0, distinct = 1;
  for (const int axis : order) {
    distinct = both(distinct, either(le(sizes[axis], 1), gt(steps[axis], reach)));
    reach = reach + (sizes[axis] - 1) * steps[axis];
  }
  graph().require(either(distinct, eq(product(sizes), 0)), "cannot write to a view of shape ",
                  sizes, " and strides ", steps, ", whose elements may share memory");
}

void Tensor::rely_on(Fork& fork) const {
  if (fork.matters) return;
  if (fork.is_guess) {
    throw CompileError(
        "the result depends on whether PyTorch makes a view or a copy in {}, which Supple cannot "
        "tell; use view() or clone() there",
        fork.location);
  }
  fork.matters = true;
  graph().needs_contiguous_inputs = true;
  graph().add_check(
      {Check::Kind::Assumption, fork.condition,
       Message::of("for these sizes PyTorch may choose otherwise between a view and a copy"),
       fork.location});
}

Value Tensor::read() const {
  for (const auto& fork : storage_->forks) {
    if (fork->written[is_beyond(fork.get()) ? 0 : 1]) rely_on(*fork);
  }
  Value value = storage_->value;
  for (const View& view : views_) value = apply(view, value);
  return value;
}

void Tensor::write(Value value) const {
  Values sources = {storage_->value};
  for (const View& view : views_) sources.push_back(apply(view, sources.back()));
  if (!is_uniform(value)) require_distinct_elements();
  value = ops::broadcast_to(build::convert(value, dtype()), shape());
  const auto flags = [&](bool flag, const Shape& shape) {
    return ops::broadcast_to(ops::scalar(graph(), DType::Bool, flag ? 1 : 0), shape);
  };
  // Which elements are new matters only where a view repeats some.
  const bool repeats = has_view<Expand>() || has_view<Pick>();
  Value is_new = repeats ? flags(true, shape()) : Value();
  for (size_t i = views_.size(); i-- > 0;) {
    if (std::holds_alternative<Expand>(views_[i])) {
      merge_copies(sources[i], value, is_new);
      continue;
    }
    if (std::holds_alternative<Pick>(views_[i])) {
      const Value places = ops::positions(graph(), {sources[i].count()}, 0);
      put_back(sources[i], apply(views_[i], build::reshape(places, sources[i].shape())), value,
               is_new);
      continue;
    }
    if (repeats && std::holds_alternative<Reinterpret>(views_[i])) {
      // An element is new if any of its bytes is.
      const auto unsigned_like = [](Value x) {
        return dtype_of(NumberKind::Unsigned, byte_width(x.dtype())).value_or(DType::U64);
      };
      const Value ones = ops::logical_not(ops::scalar(graph(), unsigned_like(value), 0));
      const Value bytes = ops::where(is_new, ones, ops::like(ones, 0));
      is_new = build::convert(ops::reinterpret(bytes, unsigned_like(sources[i])), DType::Bool);
    } else if (repeats) {
      is_new = undo(views_[i], flags(false, sources[i].shape()), is_new);
    }
    value = undo(views_[i], sources[i], value);
  }
  storage_->value = value;
  for (const auto& fork : storage_->forks) fork->written[is_beyond(fork.get()) ? 1 : 0] = true;
}

Tensor Tensor::with_view(View view, Sizes strides) const {
  Tensor result = *this;
  result.views_.push_back(std::move(view));
  Value value = storage_->value;
  for (const View& each : result.views_) value = apply(each, value);
  result.dtype_ = value.dtype();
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
  Tensor result = with_view(Slice{axis, range}, strides);
  result.offset_ = offset_ + range.start * strides_[axis];
  return result;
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

Tensor Tensor::view(DType dtype) const {
  const int64_t from = byte_width(dtype_), to = byte_width(dtype);
  Sizes strides = strides_;
  if (from != to && rank() > 0) {
    for (Size& stride : strides) stride = floor_div(stride * from, to);
    strides.back() = 1;
  }
  Tensor result = with_view(Reinterpret{dtype}, strides);
  result.offset_ = floor_div(offset_ * from, to);
  return result;
}

Tensor Tensor::conjugate() const { return with_view(Conjugate{}, strides_); }

bool Tensor::is_conjugate() const {
  const auto flips = [](const View& view) { return std::holds_alternative<Conjugate>(view); };
  return std::ranges::count_if(views_, flips) % 2 != 0;
}

Tensor Tensor::diagonal(Size offset, int first, int second) const {
  if (first == second)
    throw CompileError("a diagonal needs two dimensions, but has {} twice", first);
  const Size row = max(-offset, 0), column = max(offset, 0), at = build::axis_variable(0);
  const Size count = max(min(size(first) - row, size(second) - column), 0);
  Sizes strides = {strides_[first] + strides_[second]};
  for (int axis = 0; axis < rank(); ++axis) {
    if (axis != first && axis != second) strides.push_back(strides_[axis]);
  }
  Tensor result = with_view(Pick{{first, second}, {count}, {row + at, column + at}}, strides);
  result.offset_ = offset_ + ne(count, 0) * (row * strides_[first] + column * strides_[second]);
  return result.permute(ops::moving_axis(rank() - 1, 0, -1));
}

Tensor Tensor::unfold(int axis, Size window, Size step) const {
  graph().require(both(gt(step, 0), both(ge(window, 0), le(window, size(axis)))),
                  "cannot take windows of size ", window, " in steps of ", step,
                  " from a dimension of size ", size(axis));
  Sizes strides = ops::without_axis(strides_, axis);
  strides.insert(strides.begin(), {strides_[axis] * step, strides_[axis]});
  const Pick windows{{axis},
                     {floor_div(size(axis) - window, step) + 1, window},
                     {build::axis_variable(0) * step + build::axis_variable(1)}};
  return with_view(windows, strides)
      .permute(ops::moving_axis(rank() + 1, 1, -1))
      .permute(ops::moving_axis(rank() + 1, 0, axis));
}

Tensor Tensor::flat_storage() const {
  Tensor whole = *this;
  whole.views_.clear();
  whole.dtype_ = storage_->value.dtype();
  whole.shape_ = storage_->value.shape();
  whole.strides_ = storage_->strides;
  whole.offset_ = 0;
  const std::optional<Axes> order = dense_order(graph(), whole.shape(), whole.strides());
  if (!order || storage_->layout_is_guess || is_conjugate()) {
    throw CompileError(
        "the result depends on how PyTorch lays this tensor out, which Supple cannot tell; use "
        "clone(memory_format=torch.contiguous_format) first");
  }
  graph().needs_contiguous_inputs = true;
  for (const auto& fork : storage_->forks) {
    if (is_beyond(fork.get())) rely_on(*fork);
  }
  whole = whole.permute(*order).view({product(whole.shape())});
  return whole.dtype() == dtype() ? whole : whole.view(dtype());
}

Tensor Tensor::as_strided(const Shape& shape, const Sizes& strides,
                          std::optional<Size> offset) const {
  if (shape.size() != strides.size())
    throw CompileError("{} and {} differ in length", to_string(shape), to_string(strides));
  if (offset && storage_->is_external) {
    throw CompileError(
        "a storage offset is not supported for an input or a weight, which may itself start "
        "anywhere in its storage; slice it instead");
  }
  const Tensor flat = flat_storage();
  const Size start = offset.value_or(storage_offset()), count = product(shape);
  Size position = start, last = start, forward = ge(start, 0);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    position = position + build::axis_variable(axis) * strides[axis];
    last = last + (shape[axis] - 1) * strides[axis];
    forward = both(forward, ge(strides[axis], 0));
  }
  graph().require(either(eq(count, 0), both(forward, lt(last, flat.size(0)))), "the shape ", shape,
                  " with strides ", strides, " from offset ", start, " does not fit in ",
                  flat.size(0), " elements");
  const std::optional<Axes> order = dense_order(graph(), shape, strides);
  Tensor result = order ? flat.slice(0, {start, count})
                              .view(build::permuted(shape, *order))
                              .permute(build::inverse(*order))
                        : flat.with_view(Pick{{0}, shape, {position}}, strides);
  result.strides_ = strides;
  result.offset_ = start;
  return result;
}

Tensor Tensor::copy_with_storage() const {
  const Value value = read();
  if (std::ranges::count(strides_, Size(0)) > 0 || has_view<Pick>())
    return {value, build::identity_permutation(rank())};
  Tensor copy = *this;
  copy.storage_ = std::make_shared<Storage>(Storage{storage_->value, storage_->strides});
  copy.storage_->is_external = storage_->is_external;
  copy.storage_->layout_is_guess = storage_->layout_is_guess;
  return copy.permute(build::identity_permutation(rank()));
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
