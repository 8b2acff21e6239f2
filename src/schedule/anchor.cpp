#include "schedule/anchor.h"

#include "schedule/layout.h"
#include "schedule/schedule.h"

namespace supple {
namespace {

using namespace attribute;

/// A tensor as it lies in memory.
struct Placement {
  Value stored;
  Index index;  // a variable for each axis
  Size offset;

  std::optional<Size> stride(int axis) const {
    const std::optional<Size> result = stride_along(offset, index[axis]);
    return result && !result->has_index() ? result : std::nullopt;
  }

  Operand at(const Index& position) const {
    SizeMap<Size> positions;
    for (size_t axis = 0; axis < index.size(); ++axis) positions[index[axis]] = position[axis];
    return {stored, substitute(offset, positions)};
  }
};

/// Reads `x` through its views if the axes from `first_strided` on then have strides, the last
/// of them 1 if `dense`. Otherwise `x` itself must be stored.
Placement place(Kernel& kernel, Value x, int first_strided, bool dense) {
  IndexNames names("axis.");
  Placement placement{x, {}, 0};
  for (const Size size : x.shape()) placement.index.push_back(names.fresh(size));
  Index index = placement.index;
  for (; has(placement.stored->op, kView); placement.stored = placement.stored.operand(0)) {
    index = operand_read(*placement.stored, 0, index, names).index;
  }
  placement.offset = linearize(index, placement.stored.shape());
  bool fits = !dense || x.size(-1) == 1 || placement.stride(x.rank() - 1) == Size(1);
  for (int axis = first_strided; axis < x.rank(); ++axis) fits = fits && placement.stride(axis);
  if (!fits) placement = {x, placement.index, linearize(placement.index, x.shape())};
  kernel.reads.push_back(placement.stored);
  return placement;
}

Value stored_whole(Kernel& kernel, Value x) { return kernel.reads.emplace_back(storage_of(x)); }

/// Makes the loops (batch, row, column), where the first `batch_rank` axes are the batch.
void loop_over_matrices(Kernel& kernel, int batch_rank, Size batches) {
  const Shape& shape = kernel.anchor.shape();
  const Shape rows = part_of(shape, batch_rank, shape.size() - 1);
  for (const Size extent : {batches, product(rows), shape.back()})
    kernel.loops.push_back(kernel.names.fresh(extent));
  kernel.index = delinearize(kernel.loops[0], part_of(shape, 0, batch_rank));
  for (const Size position : delinearize(kernel.loops[1], rows)) kernel.index.push_back(position);
  kernel.index.push_back(kernel.loops[2]);
}

void loop_over_axes(Kernel& kernel) {
  for (const Size extent : kernel.anchor.shape())
    kernel.loops.push_back(kernel.names.fresh(extent));
  kernel.index = kernel.loops;
}

/// Also moves the spatial part of `index` from the output to the first tap.
std::vector<WindowAxis> window_axes(const Node& conv, const Sizes& taps, const Placement& input,
                                    Index& index) {
  std::vector<WindowAxis> axes;
  for (int i = 0; i < std::ssize(taps); ++i) {
    const Size before = conv.attributes[kBefore][i], step = conv.attributes[kStrides][i];
    index[i + 1] = index[i + 1] * step - before;
    axes.push_back({taps[i].value(), conv.attributes[kDilations][i], step, index[i + 1],
                    conv.operands[0].size(i + 1), input.stride(i + 1).value_or(0),
                    before != 0 || conv.attributes[kAfter][i] != 0});
  }
  return axes;
}

Product matrix_product(Kernel& kernel) {
  const Value a = kernel.anchor.operand(0), panels = kernel.anchor.operand(1);
  const int batch_rank = panels.rank() - 3;
  loop_over_matrices(kernel, batch_rank, product(part_of(a.shape(), 0, batch_rank)));
  Index first = kernel.index;
  first.back() = 0;
  const Operand input = place(kernel, a, a.rank() - 1, true).at(first);

  return {input,
          a.size(-1),
          1,
          {},
          stored_whole(kernel, panels),
          panels.size(-3),
          panels.size(-1).value(),
          kernel.anchor.size(-1),
          false};
}

Product convolution(Kernel& kernel) {
  const Node& conv = *kernel.anchor;
  const Value x = conv.operands[0], panels = conv.operands[1];
  const Size groups = panels.size(0), depth = floor_div(x.size(-1), groups);
  loop_over_matrices(kernel, 0, groups);
  const Placement input = place(kernel, x, 1, depth.value() >= kFewChannels);
  Index first = kernel.index;
  first.back() = groups == 1 ? 0 : kernel.loops[0] * depth;
  std::vector<WindowAxis> window = window_axes(conv, conv.attributes[kWindow], input, first);

  return {input.at(first),
          depth,
          input.stride(x.rank() - 1).value_or(0),
          std::move(window),
          stored_whole(kernel, panels),
          panels.size(-3),
          panels.size(-1).value(),
          floor_div(conv.shape.back(), groups),
          true,
          conv.operands.size() > 2 ? stored_whole(kernel, conv.operands[2]) : Value()};
}

Depthwise depthwise(Kernel& kernel) {
  const Value x = kernel.anchor.operand(0), weights = kernel.anchor.operand(1);
  if (weights.size(-2) != 1 || weights.size(-1) != x.size(-1))
    throw InternalError("a convolution was not packed");
  loop_over_axes(kernel);
  const Placement input = place(kernel, x, 1, true);
  Index first = kernel.index;
  std::vector<WindowAxis> window =
      window_axes(*kernel.anchor, part_of(weights.shape(), 0, x.rank() - 2), input, first);
  return {input.at(first), std::move(window), stored_whole(kernel, weights)};
}

Attention attention(Kernel& kernel) {
  const Values& x = kernel.anchor->operands;
  loop_over_axes(kernel);
  const Size key = kernel.names.fresh(x[1].size(1));
  const Index scores = {kernel.loops[0], kernel.loops[2], kernel.loops[1], key};
  kernel.operands.push_back({x[3], {}, {}});
  if (x.size() > 4) kernel.operands.push_back({x[4], scores, scores});
  const auto rows = [&](Value operand, Size position) {
    return place(kernel, operand, 3, true).at({kernel.loops[0], position, kernel.loops[2], 0});
  };
  return {key,
          rows(x[0], kernel.loops[1]),
          rows(x[1], key),
          rows(x[2], key),
          x[0].size(3),
          static_cast<NanRows>(kernel.anchor->integer(kNanRows))};
}

Scan scan(Kernel& kernel) {
  loop_over_axes(kernel);
  kernel.operands.push_back({kernel.anchor.operand(0), kernel.loops, kernel.loops});
  return {kernel.anchor->combiner()};
}

Compact compact(Kernel& kernel) {
  const Values& x = kernel.anchor->operands;
  for (const Size extent : x[0].shape()) kernel.loops.push_back(kernel.names.fresh(extent));
  kernel.index = {0};  // The loop nest finds each element's place by itself.
  kernel.operands = {{x[0], kernel.loops, kernel.loops},
                     {x[1], {kernel.loops[0]}, {kernel.loops[0]}}};
  return {};
}

Scatter scatter(Kernel& kernel) {
  const Values& x = kernel.anchor->operands;
  loop_over_axes(kernel);
  const Size update = kernel.names.fresh(x[1].size(0));
  const Index element = {update, kernel.loops[1]};
  kernel.operands = {
      {x[0], kernel.loops, kernel.loops}, {x[1], {update}, {update}}, {x[2], element, element}};
  const Sizes& parts = kernel.anchor->attributes[kParts];
  return {update, kernel.anchor->combiner(), parts.empty() ? 1 : parts[0], is_ascending(x[1])};
}

LibraryCall library_call(Kernel& kernel) {
  loop_over_axes(kernel);
  LibraryCall call;
  for (const Value operand : kernel.anchor->operands)
    call.operands.push_back(stored_whole(kernel, operand));
  return call;
}

}  // namespace

void describe_anchor(Kernel& kernel) {
  switch (kernel.anchor->op) {
    case Op::PackedMatMul: kernel.form = matrix_product(kernel); break;
    case Op::PackedConv: kernel.form = convolution(kernel); break;
    case Op::Conv: kernel.form = depthwise(kernel); break;
    case Op::Attention: kernel.form = attention(kernel); break;
    case Op::Scan: kernel.form = scan(kernel); break;
    case Op::Compact: kernel.form = compact(kernel); break;
    case Op::Scatter: kernel.form = scatter(kernel); break;
    default: kernel.form = library_call(kernel);
  }
}

}  // namespace supple
