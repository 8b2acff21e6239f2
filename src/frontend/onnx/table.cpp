#include "frontend/onnx/call.h"

namespace supple::onnx {

const Table& tensor_operators() {
  static const Table all = [] {
    Table merged;
    for (const auto part : {
             elementwise_operators,
             shape_operators,
             network_operators,
             indexing_operators,
             image_operators,
             random_operators,
             recurrent_operators,
             signal_operators,
             training_operators,
             normalization_operators,
             pooling_operators,
         }) {
      merged.merge(part());
    }
    return merged;
  }();
  return all;
}

}  // namespace supple::onnx
