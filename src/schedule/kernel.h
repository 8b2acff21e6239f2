#pragma once

#include <variant>

#include "graph/index_map.h"
#include "schedule/term.h"

namespace supple {

/// An operand that a tuned loop reads straight from memory, through whatever views precede it.
struct Operand {
  Value stored;
  /// In elements, as an expression of the kernel's loop indices.
  Size offset;
};

/// One spatial axis of a convolution.
struct WindowAxis {
  int64_t taps;
  Size dilation, step;
  Size first;   // the coordinate of the first tap, from the loop indices; negative in the padding
  Size extent;  // of the input
  Size stride;  // of the input, in elements
  bool padded;
};

/// A plain loop nest: the term is all there is.
struct Map {};

/// A matrix product or a convolution on packed weights. The loops are (batch, row, column). The
/// groups of a convolution are its batch, and its columns run through all groups.
struct Product {
  Operand input;  // at the first tap and the first channel
  Size depth, depth_stride;
  std::vector<WindowAxis> window;
  Value panels;
  Size panel_count;  // of one batch, like `columns`
  int64_t panel_width;
  Size columns;
  bool grouped;
  /// The weights again, as [panel, 36, k, lanes], if the convolution suits `winograd.h`.
  Value winograd_panels{};
};

/// A convolution of each channel by itself. The loops are the result's axes.
struct Depthwise {
  Operand input;  // at the first tap
  std::vector<WindowAxis> window;
  Value weights;
};

/// The loops are (batch, query, head, feature). The fused operands are the scale and any bias.
struct Attention {
  Size key;         // an index over the keys
  Operand q, k, v;  // at feature 0
  Size depth;

  NanRows nan_rows;
};

/// Work for the runtime or a vendor's library. Its operands are stored whole.
struct LibraryCall {
  Values operands;
};

/// In these three, every operand is fused. The loops are the axes of the first one.
struct Scan {
  Op combiner;
};
struct Compact {};
struct Scatter {
  Size update;  // an index over the updates
  Op combiner;
  Size parts;
  bool ascending;  // the positions are
};

/// An operand of the anchor that is computed in place, as a term.
struct FusedOperand {
  Value value;
  Index index;
  Sizes loops;  // around the place where it is needed
  const Term* term = nullptr;
};

/// A fused group of nodes: for all `loops`, element `offset` of `result` is `term`.
struct Kernel {
  Value result;
  /// The contraction or sequence inside it, if it has one.
  Value anchor;
  Sizes loops;
  Index index;  // of the result's element
  Size offset;
  std::variant<Map, Product, Depthwise, Attention, LibraryCall, Scan, Compact, Scatter> form;
  std::vector<FusedOperand> operands;
  const Term* term = nullptr;
  Terms terms;
  IndexNames names;
  /// The nodes that it computes, and the stored values that it reads.
  Values fused, reads;
};

}  // namespace supple
