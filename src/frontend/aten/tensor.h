#pragma once

#include <variant>

#include "ops/shape.h"

namespace supple::aten {

/// What the views of one PyTorch tensor share.
struct Storage;

/// A PyTorch tensor: a chain of views onto a storage whose value changes with each write. Reading
/// applies the chain, and writing undoes it, so the graph itself stays pure.
class Tensor {
 public:
  /// A new contiguous tensor.
  Tensor(Value value);  // NOLINT(google-explicit-constructor)
  /// A new tensor whose axes lie in memory in this order, outermost first.
  Tensor(Value value, const Axes& memory_order);
  /// A weight, or another tensor that the model holds. It cannot be written to.
  static Tensor held(Value value, Sizes strides);

  Value read() const;
  void write(Value value) const;

  Graph& graph() const;
  DType dtype() const;
  int rank() const { return static_cast<int>(shape_.size()); }
  Shape shape() const { return graph().simplify(shape_); }
  Size size(int64_t axis) const { return graph().simplify(shape_[normalize_axis(axis, rank())]); }
  /// As PyTorch would have them. They decide only what aliases what; layout is chosen later.
  Sizes strides() const { return graph().simplify(strides_); }
  Axes memory_order() const;
  bool shares_storage(const Tensor& other) const { return storage_ == other.storage_; }
  /// For a new result, whose layout in PyTorch follows `operand`'s: exactly if `is_modelled`, and
  /// otherwise in a way that is known only for a plain operand.
  void derive_layout_from(const Tensor& operand, bool is_modelled) const;

  Tensor permute(const Axes& order) const;
  Tensor slice(int axis, const ops::Range& range) const;
  Tensor select(int axis, Size position) const;
  Tensor unsqueeze(int64_t axis) const;
  Tensor expand(const Shape& shape) const;
  Tensor view(const Shape& shape) const;
  /// A view if the strides allow it, and otherwise a copy.
  Tensor reshape(const Shape& shape) const;
  Tensor contiguous(const Axes& memory_order) const;

  /// One such choice between a view and a copy.
  struct Fork;

 private:
  struct Permute {
    Axes order;
  };
  struct Slice {
    int axis;
    ops::Range range;
  };
  struct Reshape {
    Shape shape;
  };
  struct Expand {
    Shape shape;
  };
  using View = std::variant<Permute, Slice, Reshape, Expand>;

  static Value apply(const View& view, Value source);
  /// Not for an expansion.
  static Value undo(const View& view, Value source, Value updated);
  void require_distinct_elements() const;
  Tensor with_view(View view, Sizes strides) const;
  Tensor fork(const std::function<Size(const std::function<bool(Size)>&)>& can_alias,
              const std::function<Tensor(bool)>& make) const;
  bool is_beyond(const Fork* fork) const;

  std::shared_ptr<Storage> storage_;
  std::vector<View> views_;
  Shape shape_;
  Sizes strides_;
  std::vector<const Fork*> forks_taken_;
};

/// The order of a channels-last tensor.
Axes channels_last(int rank);

}  // namespace supple::aten
