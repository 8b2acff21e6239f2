#include "frontend/onnx/call.h"

namespace supple::onnx {

const Table& tensor_operators() {
  static const Table all = [] {
    Table merged;
    for (const auto part : {
             elementwise_operators,
             shape_operators,
             network_operators,
         }) {
      merged.merge(part());
    }
    return merged;
  }();
  return all;
}

}  // namespace supple::onnx
