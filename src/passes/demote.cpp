#include "passes/demote.h"

#include "graph/rewrite.h"
#include "ops/elementwise.h"

namespace supple {
namespace {

std::optional<DType> demoted(DType dtype) {
  return is_integer(dtype) && byte_width(dtype) == 8 ? dtype_of(info(dtype).kind, 4) : std::nullopt;
}

/// The least or the greatest of zero and the elements.
Size extreme(Value x, Op combiner) {
  Value found = build::reduce(build::reshape(x, {x.count()}), combiner, {0});
  found = ops::apply(combiner, {found, ops::like(found, 0)});
  found = ops::minimum(found, ops::scalar(x.graph(), x.dtype(), INT64_MAX));
  return ops::size_from(found, "extreme");
}

}  // namespace

std::unique_ptr<Graph> demote_inputs(const Graph& graph) {
  return rewrite(graph, [](Graph& result, Value old, const Values& /*operands*/) {
    const std::optional<DType> narrow = demoted(old.dtype());
    if (!old.is(Op::Input) || !narrow) return Value();
    Node input = *old;
    input.dtype = *narrow;
    return build::convert(build::copy(result, input, {}), old.dtype());
  });
}

void demote_outputs(Graph& graph) {
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    Value& value = graph.outputs[i].value;
    const std::optional<DType> narrow = demoted(value.dtype());
    if (!narrow) continue;
    graph.set_location(fmt::format("output {}", i));
    const auto require = [&](Size fits, Size element) {
      graph.add_check(
          {Check::Kind::Requirement, fits,
           Message::of("the value ", element, " does not fit in ", info(*narrow).long_name,
                       ", to which the module's integers were demoted"),
           graph.location()});
    };
    const Size greatest = extreme(value, Op::Max);
    require(le(greatest, is_signed(*narrow) ? int64_t{INT32_MAX} : int64_t{UINT32_MAX}), greatest);
    if (is_signed(*narrow)) {
      const Size least = extreme(value, Op::Min);
      require(ge(least, INT32_MIN), least);
    }
    value = build::convert(value, *narrow);
  }
}

}  // namespace supple
