#include "graph/index_map.h"

#include <numeric>

#include "graph/builder.h"
#include "seeded.h"

namespace supple {
namespace {

using Numbers = std::vector<int64_t>;

class IndexMap : public Seeded {
 protected:
  Value list(const Numbers& numbers) {
    const Bytes bytes = Bytes::copy_of(numbers.data(), numbers.size() * sizeof(int64_t));
    return build::constant(graph_, DType::I64, {std::ssize(numbers)},
                           std::make_shared<Data>(bytes));
  }

  /// The elements in row-major order when n is `n`, each found through the index maps.
  static Numbers elements(Value value, int64_t n) {
    SymbolValues values = {{"n", n}};
    const auto number = [&](Size size) { return evaluate(size, values).value_or(INT64_MIN); };
    const Index index = IndexNames("at").over(value.shape());
    const Size element = symbolic_element(value, index).value_or(INT64_MIN);
    Numbers result;
    for (int64_t offset = 0; offset < number(value.count()); ++offset) {
      int64_t left = offset;
      for (int axis = value.rank() - 1; axis >= 0; left /= number(value.size(axis--))) {
        if (index[axis] != 0) values[index[axis].name()] = left % number(value.size(axis));
      }
      result.push_back(number(element));
    }
    return result;
  }

  /// Holds 0, 1, 2 and so on.
  Value counting(const Shape& shape) {
    return build::reshape(build::iota(graph_, {product(shape)}, build::axis_variable(0)), shape);
  }

  Graph graph_;
  const Size n_ = graph_.new_symbol("n");
};

TEST_F(IndexMap, EachRemapMovesTheRightElements) {
  const Value x = counting({n_, 3}), filler = build::iota(graph_, {}, -1);
  EXPECT_EQ(elements(build::transpose(x, {1, 0}), 2), (Numbers{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(elements(build::slice(x, {n_ - 1, 0}, {-1, 2}, {n_, 2}), 2), (Numbers{3, 5, 0, 2}));
  EXPECT_EQ(elements(build::pad(x, filler, {0, 1}, {1, -2}), 2), (Numbers{-1, 0, -1, 3, -1, -1}));
  EXPECT_EQ(elements(build::concat({counting({n_}), counting({2})}, 0), 3),
            (Numbers{0, 1, 2, 0, 1}));
  EXPECT_EQ(elements(build::concat({counting({n_}), counting({2})}, 0), 0), (Numbers{0, 1}));
  const Value rows = build::iota(graph_, {2}, 7 - 7 * build::axis_variable(0));
  EXPECT_EQ(elements(build::gather(x, {rows}, {0}), 2), (Numbers{3, 4, 5, 0, 1, 2}));
}

TEST_F(IndexMap, ABroadcastRepeatsOnlyWhenTheSizeTurnsOutToBeOne) {
  const Value x = build::broadcast(counting({n_}), {3});
  EXPECT_EQ(elements(x, 1), (Numbers{0, 0, 0}));
  EXPECT_EQ(elements(x, 3), (Numbers{0, 1, 2}));
}

TEST_F(IndexMap, AReshapeKeepsTheOrder) {
  const auto random_shape = [&] {
    Sizes factors = {n_, n_ + 1, 2, 3, 1, 1};
    std::ranges::shuffle(factors, random_);
    Shape shape = {1};
    for (const Size factor : factors) {
      if (draw(random_, 0, 1) == 0) shape.emplace_back(1);
      shape.back() = shape.back() * factor;
    }
    return shape;
  };
  for (int round = 0; round < 200; ++round) {
    // Two reshapes in a row would become one.
    const Value x = build::elementwise(Op::Abs, {counting(random_shape())});
    const Value y = build::reshape(x, random_shape());
    const int64_t n = 1 + (round % 3);
    Numbers due(6 * n * (n + 1));
    std::iota(due.begin(), due.end(), 0);
    ASSERT_EQ(elements(y, n), due) << to_string(x.shape()) << " to " << to_string(y.shape());
  }
}

TEST_F(IndexMap, AReshapeLeavesOtherAxesPlain) {
  const Value y = build::reshape(build::input(graph_, "x", DType::F32, {n_, 12}), {n_, 3, 4});
  IndexNames names;
  EXPECT_EQ(to_string(operand_read(*y, 0, names.over(y.shape()), names).index),
            "[i0, 4 * i1 + i2]");
}

TEST_F(IndexMap, AWindowReadsAlongNewIndices) {
  const Value y =
      build::window(build::input(graph_, "x", DType::F32, {n_}), Op::Max, {3}, {2}, {5});
  IndexNames names;
  const OperandRead read = operand_read(*y, 0, names.over(y.shape()), names);
  EXPECT_EQ(to_string(read.index), "[2 * i0 + 5 * i1]");
  EXPECT_EQ(read.free.at(0).extent(), 3);
}

TEST_F(IndexMap, IntegerTensorsDivideTowardZero) {
  const Value a = list({7, -7, 7, -7, 7}), b = list({2, 2, -2, -2, 0});
  EXPECT_EQ(symbolic_elements(build::elementwise(Op::Div, {a, b})), (Sizes{3, -3, -3, 3, 0}));
  EXPECT_EQ(symbolic_elements(build::elementwise(Op::Rem, {a, b})), (Sizes{1, -1, 1, -1, 0}));
}

TEST_F(IndexMap, DataAndWrappingArithmeticAreNoSizes) {
  const Value large = list({INT64_MAX});
  EXPECT_EQ(symbolic_elements(build::input(graph_, "x", DType::I64, {2})), std::nullopt);
  EXPECT_EQ(symbolic_elements(build::elementwise(Op::Add, {large, large})), std::nullopt);
}

}  // namespace
}  // namespace supple
