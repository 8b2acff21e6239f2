#include "frontend/aten/windows.h"

namespace supple::aten {

build::Sliding sliding(const Call& c, size_t rank, const Sizes& default_strides) {
  const bool is_named = c["padding"].find<std::string>() != nullptr;
  const Sizes padding = is_named ? Sizes(rank) : c.per_axis("padding", rank, {0});
  build::Sliding result{c.per_axis("stride", rank, default_strides),
                        c.per_axis("dilation", rank, {1}), padding, padding};
  for (Sizes* sizes : {&result.strides, &result.dilations}) {
    for (Size& size : *sizes) size = Call::pin(c.graph, size);
  }
  return result;
}

ops::Pooling pooling(const Call& c, size_t rank) {
  const Sizes window = c.per_axis("kernel_size", rank, {});
  const build::Sliding steps = sliding(c, rank, window);
  for (size_t i = 0; i < rank; ++i) {
    c.graph.require(both(ge(steps.before[i], 0), le(steps.before[i] * 2, window[i])),
                    "the padding ", steps.before, " must be from 0 to half of the window ", window);
  }
  return {window, steps, c.flag("ceil_mode")};
}

}  // namespace supple::aten
