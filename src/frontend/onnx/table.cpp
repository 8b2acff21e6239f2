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
             quantization_operators,
             attention_operators,
             microsoft_operators,
             block_format_operators,
         }) {
      merged.merge(part());
    }
    return merged;
  }();
  return all;
}

bool is_as_in_first_opset(const Operator& node) {
  constexpr std::string_view kUnchanged =
      " ArgMax ArgMin Constant Conv ConvTranspose DepthToSpace Flatten Gather GlobalAveragePool "
      "GlobalMaxPool Hardmax Identity LRN LogSoftmax LpNormalization MatMul MaxPool MaxRoiPool "
      "Not RandomNormal RandomNormalLike RandomUniform RandomUniformLike ReduceL1 ReduceL2 "
      "ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
      "ReduceSumSquare Shape Size Slice Softmax Softplus Softsign SpaceToDepth Squeeze TopK "
      "Transpose Unsqueeze ";
  return kUnchanged.find(" " + node.type + " ") != std::string_view::npos;
}

}  // namespace supple::onnx
