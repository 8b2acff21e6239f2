#include "graph/op.h"

#include "base/fourier_kind.h"
#include "graph/graph.h"

namespace supple {
namespace {

using namespace attribute;

/// For what is known without running: ranks, types and the form of attributes.
void expect(bool holds, const Node& node, std::string_view need) {
  if (holds) return;
  std::vector<std::string> types;
  types.reserve(node.operands.size());
  for (const Value operand : node.operands)
    types.push_back(type_text(operand.dtype(), operand.shape()));
  throw CompileError("{} needs {}, but has ({})", info(node.op).name, need, fmt::join(types, ", "));
}

void expect_lengths(const Node& node, std::initializer_list<int> slots, size_t length) {
  for (const int slot : slots) {
    expect(node.attributes[slot].size() == length, node,
           fmt::format("{} values for {}", length, info(node.op).attributes[slot]));
  }
}

void expect_distinct_axes(const Node& node, Axes axes, int rank) {
  std::ranges::sort(axes);
  expect(std::ranges::adjacent_find(axes) == axes.end() &&
             (axes.empty() || (axes.front() >= 0 && axes.back() < rank)),
         node, "distinct axes within the rank");
}

void require_shape(Conditions& c, const Node& node, const Shape& a, const Shape& b) {
  expect(a.size() == b.size(), node, "equal ranks");
  for (size_t i = 0; i < a.size(); ++i)
    c.require(eq(a[i], b[i]), "the shapes ", a, " and ", b, " must be equal");
}

void require_valid_shape(Node& node, Conditions& c) {
  for (const Size size : node.shape)
    c.require(ge(size, 0), "the shape ", node.shape, " has a negative size");
}

Shape without(const Shape& shape, const Axes& axes) {
  Shape kept;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(axes, axis) == 0) kept.push_back(shape[axis]);
  }
  return kept;
}

void input(Node& node, Conditions& /*c*/) {
  node.shape = node.attributes[kDeclared];
  if (node.graph->is_region()) return;
  for (const Size size : node.shape) {
    expect(size.kind() == Size::Kind::Symbol || (size.is_constant() && size.value() >= 0), node,
           "sizes that are symbols or counts");
  }
}

void constant(Node& node, Conditions& c) {
  require_valid_shape(node, c);
  expect(
      node.data && product(node.shape) * byte_width(node.dtype) == std::ssize(node.data->bytes()),
      node, "as much data as its shape holds");
}

void iota(Node& node, Conditions& c) {
  expect_lengths(node, {kExpression}, 1);
  expect(node.dtype == DType::I64 || node.dtype == DType::F64, node, "the type i64 or f64");
  require_valid_shape(node, c);
}

void read_size(Node& node, Conditions& /*c*/) {
  expect_lengths(node, {kDeclared}, 1);
  const Value x = node.operands[0];
  expect(x.rank() == 0 && (x.dtype() == DType::I64 || x.dtype() == DType::F64) &&
             node.attributes[kDeclared][0].kind() == Size::Kind::Symbol,
         node, "an i64 or f64 scalar, and a symbol");
  // Data can be anything, so any bounds must come from checks.
  expect(node.attributes[kDeclared][0].bounds() == Interval{}, node, "a signed symbol");
  node.dtype = x.dtype();
  node.shape = {};
}

void seed(Node& node, Conditions& /*c*/) {
  node.dtype = DType::U64;
  node.shape = {};
}

enum Accepts : uint8_t { kBools = 1, kIntegers = 2, kFloats = 4, kNumbers = 6, kAll = 7 };
constexpr int kCodes = 8;

template <int kAccepts, size_t kFirst = 0>
void same_type(Node& node, Conditions& c) {
  const Value x = node.operands[kFirst];
  const int kind = is_float(x.dtype()) ? kFloats : is_integer(x.dtype()) ? kIntegers : kBools;
  expect(((is_coded(x.dtype()) ? kCodes : kind) & kAccepts) != 0, node, "another element type");
  for (size_t i = 0; i < node.operands.size(); ++i) {
    expect(i < kFirst || node.operands[i].dtype() == x.dtype(), node, "equal element types");
    require_shape(c, node, x.shape(), node.operands[i].shape());
  }
  node.dtype = x.dtype();
  node.shape = x.shape();
}

void compare(Node& node, Conditions& c) {
  same_type<kAll>(node, c);
  node.dtype = DType::Bool;
}

void choose(Node& node, Conditions& c) {
  expect(node.operands[0].dtype() == DType::Bool, node, "a bool condition");
  same_type<kAll | kCodes, 1>(node, c);
}

void convert(Node& node, Conditions& /*c*/) {
  expect(node.op == Op::Bitcast || !(is_coded(node.dtype) || is_coded(node.operands[0].dtype())),
         node, "types that take arithmetic");
  node.shape = node.operands[0].shape();
}

void bitcast(Node& node, Conditions& c) {
  const DType from = node.operands[0].dtype(), to = node.dtype;
  const auto is_plain = [](DType type) {
    return type != DType::Bool && compute_type(type) == type;
  };
  expect(byte_width(from) == byte_width(to) && is_plain(from) && is_plain(to), node,
         "a type of the same width, other than bool and the 16-bit floats");
  convert(node, c);
}

void reshape(Node& node, Conditions& c) {
  const Value x = node.operands[0];
  node.dtype = x.dtype();
  require_valid_shape(node, c);
  c.require(eq(x.count(), product(node.shape)), "cannot reshape ", x.shape(), " to ", node.shape);
}

void transpose(Node& node, Conditions& /*c*/) {
  const Value x = node.operands[0];
  expect_lengths(node, {kPermutation}, x.rank());
  expect_distinct_axes(node, node.axes(kPermutation), x.rank());
  node.dtype = x.dtype();
  node.shape.clear();
  for (const int axis : node.axes(kPermutation)) node.shape.push_back(x.size(axis));
}

void broadcast(Node& node, Conditions& c) {
  const Value x = node.operands[0];
  expect(node.shape.size() == x.shape().size(), node, "to keep the rank");
  node.dtype = x.dtype();
  require_valid_shape(node, c);
  for (int i = 0; i < x.rank(); ++i) {
    c.require(either(eq(x.size(i), 1), eq(x.size(i), node.shape[i])), "cannot broadcast ",
              x.shape(), " to ", node.shape);
  }
}

void slice(Node& node, Conditions& c) {
  const Value x = node.operands[0];
  expect(node.shape.size() == x.shape().size(), node, "to keep the rank");
  expect_lengths(node, {kStarts, kSteps}, x.rank());
  node.dtype = x.dtype();
  require_valid_shape(node, c);
  for (int i = 0; i < x.rank(); ++i) {
    const Size count = node.shape[i], first = node.attributes[kStarts][i];
    const int64_t step = node.attributes[kSteps][i].value();
    const Size last = first + (count - 1) * step;
    const Size inside = step > 0 ? both(ge(first, 0), lt(last, x.size(i)))
                                 : both(ge(last, 0), lt(first, x.size(i)));
    c.require(either(eq(count, 0), inside), "cannot take ", count, " elements from position ",
              first, " of a dimension of size ", x.size(i));
  }
}

void pad(Node& node, Conditions& c) {
  const Value x = node.operands[0], filler = node.operands[1];
  expect(filler.rank() == 0 && filler.dtype() == x.dtype(), node, "a scalar of the same type");
  expect_lengths(node, {kBefore, kAfter}, x.rank());
  node.dtype = x.dtype();
  node.shape = x.shape();
  for (int i = 0; i < x.rank(); ++i) {
    node.shape[i] = node.shape[i] + node.attributes[kBefore][i] + node.attributes[kAfter][i];
  }
  require_valid_shape(node, c);
}

void concat(Node& node, Conditions& c) {
  const Value first = node.operands[0];
  expect_lengths(node, {kAxis}, 1);
  expect_distinct_axes(node, node.axes(kAxis), first.rank());
  const int axis = node.axes(kAxis)[0];
  Size total = 0;
  for (const Value part : node.operands) {
    expect(part.dtype() == first.dtype() && part.rank() == first.rank(), node, "one type and rank");
    for (int i = 0; i < first.rank(); ++i) {
      if (i == axis) continue;
      c.require(eq(first.size(i), part.size(i)), "cannot concatenate ", first.shape(), " and ",
                part.shape(), " along dimension ", Size(axis));
    }
    total = total + part.size(axis);
  }
  node.dtype = first.dtype();
  node.shape = first.shape();
  node.shape[axis] = total;
}

void gather(Node& node, Conditions& c) {
  const Value x = node.operands[0], first = node.operands[1];
  expect_lengths(node, {kAxes}, node.operands.size() - 1);
  const Axes axes = node.axes(kAxes);
  expect_distinct_axes(node, axes, x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    expect(node.operands[i + 1].dtype() == DType::I64, node, "i64 indices");
    require_shape(c, node, first.shape(), node.operands[i + 1].shape());
    c.require(either(gt(x.size(axes[i]), 0), eq(first.count(), 0)), "cannot index dimension ",
              Size(axes[i]), " of a tensor of shape ", x.shape(), ", which is empty");
  }
  node.dtype = x.dtype();
  node.shape = first.shape();
  for (const Size size : without(x.shape(), axes)) node.shape.push_back(size);
}

void expect_combiner(Node& node) {
  expect_lengths(node, {kCombiner}, 1);
  const Op op = node.combiner();
  node.dtype = node.operands[0].dtype();
  expect(!is_coded(node.dtype), node, "a type that takes arithmetic");
  expect(node.dtype == DType::Bool
             ? op == Op::And || op == Op::Or
             : op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max,
         node, "a combiner that suits the type");
}

void reduce(Node& node, Conditions& /*c*/) {
  expect_combiner(node);
  const Value x = node.operands[0];
  expect_distinct_axes(node, node.axes(kAxes), x.rank());
  expect(std::ranges::is_sorted(node.axes(kAxes)), node, "axes in order");
  node.shape = without(x.shape(), node.axes(kAxes));
}

/// How many windows fit along the axis that attribute position `i` describes.
Size count_windows(const Node& node, Conditions& c, size_t i, Size extent, Size window) {
  const Size stride = node.attributes[kStrides][i], dilation = node.attributes[kDilations][i];
  c.require(both(gt(stride, 0), gt(dilation, 0)), "the stride ", stride, " and dilation ", dilation,
            " must be positive");
  const Size span = (window - 1) * dilation + 1;
  if (window == 1 && stride == 1) return extent;
  c.require(both(gt(window, 0), ge(extent, span)), "a window of size ", span,
            " does not fit in a padded input of size ", extent);
  return floor_div(extent - span, stride) + 1;
}

void window(Node& node, Conditions& c) {
  expect_combiner(node);
  node.shape = node.operands[0].shape();
  expect_lengths(node, {kWindow, kStrides, kDilations}, node.shape.size());
  for (size_t i = 0; i < node.shape.size(); ++i) {
    node.shape[i] = count_windows(node, c, i, node.shape[i], node.attributes[kWindow][i]);
  }
}

void scan(Node& node, Conditions& /*c*/) {
  expect_combiner(node);
  expect(node.operands[0].rank() == 3, node, "rank 3");
  node.shape = node.operands[0].shape();
}

void compact(Node& node, Conditions& c) {
  const Value mask = node.operands[0], starts = node.operands[1];
  expect_lengths(node, {kBelow}, 1);
  expect(mask.rank() == 2 && mask.dtype() == DType::Bool && starts.dtype() == DType::I64 &&
             node.shape.size() == 1,
         node, "a bool matrix and i64 starts, to give a vector");
  require_shape(c, node, starts.shape(), {mask.size(0)});
  require_valid_shape(node, c);
  node.dtype = DType::I64;
}

void scatter(Node& node, Conditions& c) {
  const Value x = node.operands[0], positions = node.operands[1], updates = node.operands[2];
  expect_lengths(node, {kCombiner}, 1);
  if (node.combiner() != Op::Select) expect_combiner(node);
  expect(x.rank() == 2 && positions.rank() == 1 && positions.dtype() == DType::I64 &&
             updates.dtype() == x.dtype(),
         node, "a matrix, a vector of i64, and rows of the matrix's type");
  require_shape(c, node, updates.shape(), {positions.size(0), x.size(1)});

  node.dtype = x.dtype();
  node.shape = x.shape();
}

void sort(Node& node, Conditions& c) {
  const Value keys = node.operands[0];
  expect(keys.rank() == 2 && node.shape.size() == 2 &&
             (keys.dtype() == DType::U32 || keys.dtype() == DType::U64),
         node, "a matrix of u32 or u64, to give a matrix");
  require_valid_shape(node, c);
  c.require(both(eq(node.shape[0], keys.size(0)), le(node.shape[1], keys.size(1))), "cannot take ",
            node.shape, " of ", keys.shape());
  node.dtype = DType::I64;
}

void suppress(Node& node, Conditions& /*c*/) {
  const Value boxes = node.operands[0], threshold = node.operands[1];
  expect(boxes.rank() == 2 && boxes.size(0) == 5 &&
             (boxes.dtype() == DType::F32 || boxes.dtype() == DType::F64) &&
             threshold.rank() == 0 && threshold.dtype() == DType::F64,
         node, "five rows of f32 or f64, and an f64 scalar");
  node.dtype = DType::Bool;
  node.shape = {boxes.size(1)};
}

void fourier(Node& node, Conditions& c) {
  const Value x = node.operands[0];
  expect_lengths(node, {kKind}, 1);
  const Size kind = node.attributes[kKind][0];
  const auto is = [&](FourierKind which) { return kind == static_cast<int64_t>(which); };
  const bool from_real = is(FourierKind::FromReal), to_real = is(FourierKind::ToReal);
  expect((from_real || to_real || is(FourierKind::Forward) || is(FourierKind::Inverse)) &&
             (x.dtype() == DType::F32 || x.dtype() == DType::F64) &&
             x.rank() == (from_real ? 2 : 3) && (!to_real || node.shape.size() == 2),
         node, "a kind of transform, and rows of f32 or f64");
  const Size rows = x.size(0), length = to_real ? node.shape[1] : x.size(1);
  c.require(ge(length, 1), "cannot transform ", length, " points");
  const Shape real = {rows, length};
  const Shape spectrum = {rows, from_real || to_real ? floor_div(length, 2) + 1 : length, 2};
  require_shape(c, node, x.shape(), from_real ? real : spectrum);
  node.dtype = x.dtype();
  node.shape = to_real ? real : spectrum;
}

void expect_float32(Node& node) {
  for (const Value operand : node.operands) expect(operand.dtype() == DType::F32, node, "float32");
  node.dtype = DType::F32;
}

/// `rhs` is the logical shape of the second operand.
void multiply(Node& node, Conditions& c, const Shape& rhs) {
  const Value a = node.operands[0];
  expect_float32(node);
  const auto rank = static_cast<int>(rhs.size());
  expect(a.rank() >= 2 && (rank == 2 || rank == a.rank()), node,
         "matrices with the same batch rank");
  for (int i = 0; i < rank - 1; ++i) {
    c.require(eq(i == rank - 2 ? a.size(-1) : a.size(i), rhs[i]),
              "cannot multiply matrices of shapes ", a.shape(), " and ", rhs);
  }
  node.shape = a.shape();
  node.shape.back() = rhs.back();
}

void matmul(Node& node, Conditions& c) { multiply(node, c, node.operands[1].shape()); }

void packed_matmul(Node& node, Conditions& c) {
  const Value panels = node.operands[1];
  expect_lengths(node, {kColumns}, 1);
  expect(panels.rank() >= 3 && panels.size(-1).is_constant(), node, "panels of a fixed width");
  const Size columns = node.attributes[kColumns][0];
  c.require(eq(panels.size(-3), ceil_div(columns, panels.size(-1))), "the panels must cover ",
            columns);
  Shape rhs(panels.shape().begin(), panels.shape().end() - 3);
  rhs.insert(rhs.end(), {panels.size(-2), columns});
  multiply(node, c, rhs);
}

void convolve(Node& node, Conditions& c, const Sizes& window, Size channels) {
  const Value x = node.operands[0];
  expect_float32(node);
  expect_lengths(node, {kBefore, kAfter, kStrides, kDilations}, window.size());
  node.shape = x.shape();
  for (size_t i = 0; i < window.size(); ++i) {
    const Size padded =
        node.shape[i + 1] + node.attributes[kBefore][i] + node.attributes[kAfter][i];
    node.shape[i + 1] = count_windows(node, c, i, padded, window[i]);
  }
  node.shape.back() = channels;
}

/// The window starts at axis `first` of the weights, and the input channels follow it.
void convolve_unpacked(Node& node, Conditions& c, int first) {
  const Value x = node.operands[0], w = node.operands[1];
  expect(x.rank() >= 3 && w.rank() == x.rank(), node,
         "an input and weights of one rank, 3 or more");
  const int last = first + x.rank() - 2;
  const Size depth = w.size(last), channels = w.size(first == 0 ? -1 : 0);
  expect(w.count().is_constant() && w.count() != 0 && x.size(-1).is_constant() && x.size(-1) != 0 &&
             mod(x.size(-1), depth) == 0 && mod(channels, floor_div(x.size(-1), depth)) == 0,
         node, "fixed weights, and channels that divide into groups");
  convolve(node, c, part_of(w.shape(), first, last), channels);
}

void conv(Node& node, Conditions& c) { convolve_unpacked(node, c, 0); }

void library_conv(Node& node, Conditions& c) {
  expect(node.attributes[kBefore] == node.attributes[kAfter], node,
         "the same padding at both ends");
  convolve_unpacked(node, c, 1);
}

void packed_conv(Node& node, Conditions& c) {
  const Value x = node.operands[0], panels = node.operands[1];
  expect(x.rank() >= 3 && panels.rank() == 4 && panels.count().is_constant() && panels.count() != 0,
         node, "fixed panels [group, panel, k, lanes]");
  expect_lengths(node, {kWindow}, x.rank() - 2);
  expect_lengths(node, {kChannels}, 1);
  const Size groups = panels.size(0), channels = node.attributes[kChannels][0];
  c.require(both(eq(panels.size(2) * groups, product(node.attributes[kWindow]) * x.size(-1)),
                 eq(panels.size(1), ceil_div(floor_div(channels, groups), panels.size(3)))),
            "the panels must cover the weights");
  if (node.operands.size() > 2) {
    constexpr int kPlanes = 36;
    const Sizes ones = {1, 1};
    expect(node.operands.size() == 3 && groups == 1 && node.attributes[kWindow] == Sizes{3, 3} &&
               node.attributes[kStrides] == ones && node.attributes[kDilations] == ones,
           node, "a plain 3 x 3 window to have Winograd panels");
    require_shape(c, node, node.operands[2].shape(),
                  {panels.size(1), kPlanes, x.size(-1), panels.size(3)});
  }
  convolve(node, c, node.attributes[kWindow], channels);
}

void attention(Node& node, Conditions& c) {
  const Values& x = node.operands;
  const Value q = x[0], k = x[1], v = x[2];
  expect_float32(node);
  expect_lengths(node, {kNanRows}, 1);
  const int64_t nan_rows = node.integer(kNanRows);
  expect(nan_rows >= 0 && nan_rows <= static_cast<int>(NanRows::Zero), node, "a known nan_rows");
  expect(q.rank() == 4 && k.rank() == 4 && v.rank() == 4 && x[3].rank() == 0 && x.size() <= 5, node,
         "three operands of rank 4, a scale, and perhaps a bias");
  require_shape(c, node, k.shape(), {q.size(0), k.size(1), q.size(2), q.size(3)});
  require_shape(c, node, v.shape(), {q.size(0), k.size(1), q.size(2), v.size(3)});
  if (x.size() == 5)
    require_shape(c, node, x[4].shape(), {q.size(0), q.size(2), q.size(1), k.size(1)});
  node.shape = {q.size(0), q.size(1), q.size(2), v.size(3)};
}

/// Whether a region's input takes this size from its operand, rather than knowing it.
bool binds(const Graph& region, Size declared) {
  return declared.kind() == Size::Kind::Symbol && region.is_own(declared);
}

void control(Node& node, Conditions& c, size_t regions) {
  expect(node.regions.size() == regions, node, fmt::format("{} regions", regions));
  size_t next = 0;
  for (const auto& region : node.regions) {
    for (const Value input : region->inputs()) {
      expect(next < node.operands.size() && node.operands[next].dtype() == input.dtype() &&
                 node.operands[next].rank() == input.rank(),
             node, "an operand like each input of its regions");
      const Value operand = node.operands[next++];
      for (int axis = 0; axis < input.rank(); ++axis) {
        const Size declared = input->attributes[kDeclared][axis];
        if (!binds(*region, declared)) require_shape(c, node, {operand.size(axis)}, {declared});
      }
    }
  }
  expect(next == node.operands.size(), node, "an input for each operand");
  node.dtype = DType::Bool;
  node.shape = {};
}

/// Whether a region's output provably has the type, on the axes whose size is not `free`.
bool yields(const Graph& region, size_t position, DType dtype, const Shape& shape,
            const std::function<bool(Size)>& free) {
  if (position >= region.outputs.size()) return false;
  const Value output = region.outputs[position].value;
  return output.dtype() == dtype &&
         std::ranges::equal(output.shape(), shape, [&](Size actual, Size size) {
           return free(size) || region.proves(eq(actual, size));
         });
}

void branch(Node& node, Conditions& c) {
  expect_lengths(node, {kCondition}, 1);
  control(node, c, 2);
  const auto alike = [](const Output& a, const Output& b) {
    return a.value.dtype() == b.value.dtype() && a.value.rank() == b.value.rank();
  };
  expect(std::ranges::equal(node.regions[0]->outputs, node.regions[1]->outputs, alike), node,
         "regions whose outputs agree in type and rank");
}

void loop(Node& node, Conditions& c) {
  expect_lengths(node, {kTrips, kCounter, kCarried, kWhile}, 1);
  control(node, c, 1);
  const Graph& body = *node.regions[0];
  const int64_t carried = node.integer(kCarried);
  expect(binds(body, node.attributes[kCounter][0]) && carried >= 0 &&
             carried <= std::ssize(body.inputs()),
         node, "a counter of the body's own, and an input for each carried value");
  for (int64_t i = 0; i < carried; ++i) {
    const Value input = body.inputs()[i];
    expect(yields(body, i, input.dtype(), input->attributes[kDeclared],
                  [&](Size size) { return binds(body, size); }),
           node, "carried values that keep their types");
  }
}

void result(Node& node, Conditions& c) {
  expect_lengths(node, {kPosition}, 1);
  const Node& source = *node.operands[0];
  expect(!source.regions.empty(), node, "a branch or a loop");
  const int64_t position = node.integer(kPosition);
  Shape each = node.shape = node.attributes[kDeclared];
  if (source.op == Op::Loop && position >= source.integer(kCarried)) {
    expect(!each.empty(), node, "an axis for the trips");
    // A loop that may stop early tells how many trips it made.
    if (std::ranges::count(node.attributes[kBinds], each[0]) == 0) {
      expect(source.attributes[kWhile][0] == 1, node, "to bind the count of trips");
      require_shape(c, node, {each[0]}, {max(source.attributes[kTrips][0], 0)});
    }
    each.erase(each.begin());
  }
  const auto is_bound_here = [&](Size size) {
    return size.kind() == Size::Kind::Symbol &&
           std::ranges::count(node.attributes[kBinds], size) > 0;
  };
  for (const auto& region : source.regions)
    expect(yields(*region, position, node.dtype, each, is_bound_here), node,
           "the type of the regions' output");
  require_valid_shape(node, c);
}

constexpr unsigned kFunction = kElementwise | kCostly;

// clang-format off
constexpr std::array<OpInfo, kOpCount> kOps = {{
  {Op::Input,     "input",      0, kBindsSymbols, input, {"sizes"}},
  {Op::Constant,  "constant",   0, 0,             constant},
  {Op::Iota,      "iota",       0, 0,             iota, {"value"}},
  {Op::ReadSize,  "read_size",  1, kBindsSymbols, read_size, {"symbol"}},
  {Op::Seed,      "seed",       0, 0,             seed},

  {Op::Convert,   "convert",    1, kElementwise,  convert},
  {Op::Bitcast,   "bitcast",    1, kElementwise,  bitcast},
  {Op::Neg,       "neg",        1, kElementwise,  same_type<kNumbers>},
  {Op::Abs,       "abs",        1, kElementwise,  same_type<kNumbers>},
  {Op::Floor,     "floor",      1, kElementwise,  same_type<kFloats>},
  {Op::Ceil,      "ceil",       1, kElementwise,  same_type<kFloats>},
  {Op::Round,     "round",      1, kElementwise,  same_type<kFloats>},
  {Op::Trunc,     "trunc",      1, kElementwise,  same_type<kFloats>},
  {Op::Sqrt,      "sqrt",       1, kElementwise,  same_type<kFloats>},
  {Op::Exp,       "exp",        1, kFunction,     same_type<kFloats>},
  {Op::Expm1,     "expm1",      1, kFunction,     same_type<kFloats>},
  {Op::Log,       "log",        1, kFunction,     same_type<kFloats>},
  {Op::Log1p,     "log1p",      1, kFunction,     same_type<kFloats>},
  {Op::Tanh,      "tanh",       1, kFunction,     same_type<kFloats>},
  {Op::Erf,       "erf",        1, kFunction,     same_type<kFloats>},
  {Op::Sin,       "sin",        1, kFunction,     same_type<kFloats>},
  {Op::Cos,       "cos",        1, kFunction,     same_type<kFloats>},
  {Op::Not,       "not",        1, kElementwise,  same_type<kBools | kIntegers>},
  {Op::Add,       "add",        2, kElementwise,  same_type<kNumbers>},
  {Op::Sub,       "sub",        2, kElementwise,  same_type<kNumbers>},
  {Op::Mul,       "mul",        2, kElementwise,  same_type<kNumbers>},
  {Op::Div,       "div",        2, kElementwise,  same_type<kNumbers>},
  {Op::Rem,       "rem",        2, kFunction,     same_type<kNumbers>},
  {Op::Pow,       "pow",        2, kFunction,     same_type<kFloats>},
  {Op::Min,       "min",        2, kElementwise,  same_type<kNumbers>},
  {Op::Max,       "max",        2, kElementwise,  same_type<kNumbers>},
  {Op::And,       "and",        2, kElementwise,  same_type<kBools | kIntegers>},
  {Op::Or,        "or",         2, kElementwise,  same_type<kBools | kIntegers>},
  {Op::Xor,       "xor",        2, kElementwise,  same_type<kBools | kIntegers>},
  {Op::ShiftLeft,  "shift_left",  2, kElementwise, same_type<kIntegers>},
  {Op::ShiftRight, "shift_right", 2, kElementwise, same_type<kIntegers>},
  {Op::Equal,     "equal",      2, kElementwise,  compare},
  {Op::Less,      "less",       2, kElementwise,  compare},
  {Op::LessEqual, "less_equal", 2, kElementwise,  compare},
  {Op::Select,    "select",     3, kElementwise,  choose},

  {Op::Reshape,   "reshape",    1, kRemap | kView, reshape},
  {Op::Transpose, "transpose",  1, kRemap | kView, transpose, {"permutation"}},
  {Op::Broadcast, "broadcast",  1, kRemap | kView, broadcast},
  {Op::Slice,     "slice",      1, kRemap | kView, slice, {"starts", "steps"}},
  {Op::Pad,       "pad",        2, kRemap,         pad, {"before", "after"}},
  {Op::Concat,    "concat",    -1, kRemap,         concat, {"axis"}},
  {Op::Gather,    "gather",    -2, 0,              gather, {"axes"}},

  {Op::Reduce,    "reduce",     1, kReduction, reduce, {"axes", "with"}},
  {Op::Window,    "window",     1, kReduction, window, {"", "with", "strides", "dilations", "window"}},

  {Op::Scan,      "scan",       1, kSequence, scan, {"", "with"}},
  {Op::Compact,   "compact",    2, kSequence, compact, {"below"}},
  {Op::Scatter,   "scatter",    3, kSequence, scatter, {"parts", "with"}},
  {Op::Sort,      "sort",       1, kSequence, sort},
  {Op::Suppress,  "suppress",   2, kSequence, suppress},
  {Op::Fourier,   "fourier",    1, kSequence, fourier, {"kind"}},

  {Op::MatMul,    "matmul",     2, kContraction, matmul},
  {Op::Conv,      "conv",       2, kContraction, conv, {"before", "after", "strides", "dilations"}},
  {Op::Attention, "attention", -4, kContraction, attention, {"nan_rows"}},
  {Op::PackedMatMul, "packed_matmul", 2, kContraction, packed_matmul, {"columns"}},
  {Op::PackedConv,   "packed_conv",  -2, kContraction, packed_conv,
   {"before", "after", "strides", "dilations", "window", "channels"}},
  {Op::LibraryConv,  "library_conv",   2, kContraction, library_conv,
   {"before", "after", "strides", "dilations"}},
  {Op::If,     "if",   kAnyCount, kBindsSymbols, branch, {"condition"}},
  {Op::Loop,   "loop", kAnyCount, kBindsSymbols, loop, {"trips", "counter", "carried", "while"}},
  {Op::Result, "result",       1, kBindsSymbols, result, {"sizes", "position", "binds"}},
}};
// clang-format on

static_assert(std::ranges::all_of(kOps,
                                  [](const OpInfo& op) {
                                    return &op == &kOps[static_cast<size_t>(op.op)];
                                  }),
              "the table must follow the order of Op");

}  // namespace

const OpInfo& info(Op op) { return kOps[static_cast<size_t>(op)]; }

std::optional<Op> op_named(std::string_view name) {
  const auto* const found = std::ranges::find(kOps, name, &OpInfo::name);
  return found == kOps.end() ? std::nullopt : std::optional(found->op);
}

}  // namespace supple
