#include "graph/builder.h"
#include "refusal.h"

namespace supple {
namespace {

/// A graph as a pass builds it, where no condition becomes a check.
class Verifier : public testing::Test {
 protected:
  Value input(const Sizes& sizes, DType dtype = DType::F32) {
    return build::input(*graph_, "x", dtype, sizes);
  }
  testing::AssertionResult rejects(Value value, std::string_view part) {
    graph_->outputs = {{value, ""}};
    return refuses<InternalError>([&] { verify(*graph_); }, part);
  }

  std::unique_ptr<Graph> graph_ = Graph().successor();
  const Size n_ = graph_->new_symbol("n"), m_ = graph_->new_symbol("m");
};

TEST_F(Verifier, WantsAProofOfEveryCondition) {
  const Value x = input({n_, 4}), y = input({m_, 4}), ids = input({2}, DType::I64);
  EXPECT_TRUE(rejects(build::elementwise(Op::Add, {x, y}), "[n, 4] and [m, 4] must be equal"));
  EXPECT_TRUE(rejects(build::reshape(x, {n_, 3}), "cannot reshape [n, 4] to [n, 3]"));
  EXPECT_TRUE(rejects(build::broadcast(x, {m_, 4}), "cannot broadcast"));
  EXPECT_TRUE(rejects(build::slice(x, {0, 0}, {1, 1}, {1, 4}), "cannot take 1 elements"));
  EXPECT_TRUE(rejects(build::concat({x, y}, 1), "cannot concatenate"));
  EXPECT_TRUE(rejects(build::gather(x, {ids}, {0}), "which is empty"));
  EXPECT_TRUE(rejects(build::matmul(x, y), "cannot multiply"));
  EXPECT_TRUE(rejects(build::window(x, Op::Max, {2, 1}, {1, 1}, {1, 1}), "does not fit"));
  EXPECT_TRUE(rejects(build::iota(*graph_, {n_ - 1}, 0), "negative size"));
}

TEST_F(Verifier, TakesACheckAsProof) {
  const Value sum = build::elementwise(Op::Add, {input({n_}), input({m_})});
  ASSERT_TRUE(rejects(sum, "no proof"));
  graph_->assume(eq(n_, m_), "they differ");
  EXPECT_NO_THROW(verify(*graph_));
}

TEST_F(Verifier, RejectsAWrongTypeAndNamesItsSource) {
  graph_->set_location("model.py:7");
  const Value y = build::elementwise(Op::Neg, {input({n_})});
  const_cast<Node&>(*y).shape = {m_};
  EXPECT_TRUE(rejects(y, "neg (from model.py:7) is invalid: its type is f32[m]"));
}

TEST_F(Verifier, RejectsAnOperandOfAnotherGraph) {
  Graph other;
  input({2});
  const Value foreign = build::input(other, "x", DType::F32, {2});
  EXPECT_TRUE(rejects(graph_->add({.op = Op::Neg, .operands = {foreign}}), "not defined before"));
}

TEST_F(Verifier, RanksAndElementTypesAreNeverTakenOnTrust) {
  const Value x = input({n_, 4}), ids = input({m_, 4}, DType::I64);
  EXPECT_TRUE(refuses([&] { build::elementwise(Op::Add, {x, ids}); }, "(f32[n, 4], i64[m, 4])"));
  EXPECT_TRUE(refuses([&] { build::elementwise(Op::Exp, {ids}); }, "another element type"));
  EXPECT_TRUE(refuses([&] { build::transpose(x, {1, 1}); }, "distinct axes"));
  EXPECT_TRUE(refuses([&] { build::reduce(x, Op::Sub, {0}); }, "a combiner"));
  EXPECT_TRUE(refuses([&] { build::gather(x, {x}, {0}); }, "i64 indices"));
  EXPECT_TRUE(refuses([&] { input(Sizes(kMaxRank + 1, 1)); }, "the limit is 32"));
}

}  // namespace
}  // namespace supple
