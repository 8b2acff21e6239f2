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
  /// A weight, or another tensor that the model holds.
  static Tensor held(Value value, Sizes strides);

  Value read() const;
  void write(Value value) const;

  Graph& graph() const;
  DType dtype() const { return dtype_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  Shape shape() const { return graph().simplify(shape_); }
  Size size(int64_t axis) const { return graph().simplify(shape_[normalize_axis(axis, rank())]); }
  /// As PyTorch would have them. They decide only what aliases what; layout is chosen later.
  Sizes strides() const { return graph().simplify(strides_); }
  Size storage_offset() const { return graph().simplify(offset_); }
  Axes memory_order() const;
  /// Whether it is an input or a held tensor itself, and not a view of one.
  bool is_external() const;
  bool shares_storage(const Tensor& other) const { return storage_ == other.storage_; }
  /// For a new result, whose layout in PyTorch follows `operand`'s: exactly if `is_modelled`, and
  /// otherwise in a way that is known only for a plain operand.
  void derive_layout_from(const Tensor& operand, bool is_modelled) const;
  /// For a new result whose layout in PyTorch is not known even for plain operands.
  Tensor with_guessed_layout() const;

  Tensor permute(const Axes& order) const;
  Tensor slice(int axis, const ops::Range& range) const;
  Tensor select(int axis, Size position) const;
  Tensor unsqueeze(int64_t axis) const;
  Tensor expand(const Shape& shape) const;
  Tensor view(const Shape& shape) const;
  Tensor view(DType dtype) const;
  /// For the parts of complex numbers, on a last axis of 2. PyTorch's conjugate is a view too.
  Tensor conjugate() const;
  bool is_conjugate() const;
  Tensor diagonal(Size offset, int first, int second) const;
  Tensor unfold(int axis, Size window, Size step) const;
  /// Without an offset, it starts where this tensor does.
  Tensor as_strided(const Shape& shape, const Sizes& strides, std::optional<Size> offset) const;
  /// The same view of a copy of the storage, unless elements repeat: then a plain copy.
  Tensor copy_with_storage() const;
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
  /// A gather whose positions on `axes` are expressions of the position in `shape`.
  struct Pick {
    Axes axes;
    Shape shape;
    Sizes positions;
  };
  struct Reinterpret {
    DType dtype;
  };
  struct Conjugate {};
  using View = std::variant<Permute, Slice, Reshape, Expand, Pick, Reinterpret, Conjugate>;

  static Value apply(const View& view, Value source);
  /// Not for the views in which elements may repeat.
  static Value undo(const View& view, Value source, Value updated);
  void require_distinct_elements() const;
  template <class Kind>
  bool has_view() const;
  /// The whole storage as a vector, in the order of memory.
  Tensor flat_storage() const;
  void rely_on(Fork& fork) const;
  Tensor with_view(View view, Sizes strides) const;
  Tensor fork(const std::function<Size(const std::function<bool(Size)>&)>& can_alias,
              const std::function<Tensor(bool)>& make) const;
  bool is_beyond(const Fork* fork) const;

  std::shared_ptr<Storage> storage_;
  std::vector<View> views_;
  DType dtype_;
  Shape shape_;
  Sizes strides_;
  Size offset_ = 0;
  std::vector<const Fork*> forks_taken_;
};

/// The order in which a tensor with these strides has its axes, if they provably leave no gaps.
std::optional<Axes> dense_order(const Graph& graph, const Shape& shape, const Sizes& strides);

/// The order of a channels-last tensor.
Axes channels_last(int rank);

}  // namespace supple::aten
