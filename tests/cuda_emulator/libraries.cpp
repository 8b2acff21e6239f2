// Stands in for cuBLASLt and cuDNN, with plain loops.
#include <array>
#include <cstring>
#include <stdexcept>

#include "ptx.h"
#include "stream.h"

using namespace emulator;

namespace {

/// Column-major.
struct Layout {
  int64_t rows, columns, leading, batch_stride;
  int32_t batches;

  float& at(const void* data, int64_t batch, int64_t row, int64_t column) const {
    return *static_cast<float*>(
        checked(static_cast<const float*>(data) + (batch * batch_stride) + (column * leading) + row,
                sizeof(float)));
  }
};

/// The sizes are batch or outputs, channels, then space. In memory the channels come last.
struct Image {
  std::vector<int> sizes;

  int64_t positions() const {
    int64_t count = 1;
    for (const int size : std::span(sizes).subspan(2)) count *= size;
    return count;
  }
  float& at(const void* data, int64_t item, int64_t position, int64_t channel) const {
    return *static_cast<float*>(checked(
        static_cast<const float*>(data) + (((item * positions()) + position) * sizes[1]) + channel,
        sizeof(float)));
  }
};

struct Convolution {
  std::vector<int> padding, strides, dilations;
  int groups;

  /// The input position that a tap of an output reads, or -1 in the padding.
  int64_t source(const Image& x, const Image& w, const Image& y, int64_t output,
                 int64_t tap) const {
    int64_t position = 0, stride = 1;
    for (size_t i = padding.size(); i-- > 0;
         output /= y.sizes[i + 2], tap /= w.sizes[i + 2], stride *= x.sizes[i + 2]) {
      const int64_t at = (output % y.sizes[i + 2] * strides[i]) +
                         (tap % w.sizes[i + 2] * dilations[i]) - padding[i];
      if (at < 0 || at >= x.sizes[i + 2]) return -1;
      position += at * stride;
    }
    return position;
  }
};

void convolve(const Convolution& c, const Image& x, const void* input, const Image& w,
              const void* weights, const Image& y, void* output) {
  for (int64_t n = 0; n < y.sizes[0] * y.positions() * y.sizes[1]; ++n) {
    const int64_t channel = n % y.sizes[1], position = n / y.sizes[1] % y.positions(),
                  item = n / y.sizes[1] / y.positions();
    const int64_t first = channel / (y.sizes[1] / c.groups) * w.sizes[1];
    double sum = 0;
    for (int64_t tap = 0; tap < w.positions(); ++tap) {
      const int64_t source = c.source(x, w, y, position, tap);
      for (int64_t k = 0; source >= 0 && k < w.sizes[1]; ++k)
        sum += x.at(input, item, source, first + k) * w.at(weights, channel, tap, k);
    }
    y.at(output, item, position, channel) = static_cast<float>(sum);
  }
}

void multiply(const Layout& a, const void* left, const Layout& b, const void* right,
              const Layout& d, void* result) {
  if (a.columns != b.rows || a.rows != d.rows || b.columns != d.columns)
    throw std::runtime_error("the matrices do not fit");
  for (int64_t n = 0; n < d.batches * d.rows * d.columns; ++n) {
    const int64_t row = n % d.rows, column = n / d.rows % d.columns, batch = n / d.rows / d.columns;
    double sum = 0;
    for (int64_t k = 0; k < a.columns; ++k)
      sum += a.at(left, batch, row, k) * b.at(right, batch, k, column);
    d.at(result, batch, row, column) = static_cast<float>(sum);
  }
}

int describe(Image* image, int rank, const int* sizes) {
  image->sizes.assign(sizes, sizes + rank);
  return rank >= 4 ? 0 : 1;
}

}  // namespace

// NOLINTBEGIN(misc-unused-parameters, readability-named-parameter)
// clang-format off
extern "C" {
const char* cublasLtGetStatusString(int) { return "the emulated call failed"; }
int cublasLtCreate(int** handle) { return create(handle); }
int cublasLtDestroy(int* handle) { return destroy(handle); }
int cublasLtMatmulDescCreate(int** handle, int, int) { return create(handle); }
int cublasLtMatmulDescDestroy(int* handle) { return destroy(handle); }
int cublasLtMatmulPreferenceCreate(int** handle) { return create(handle); }
int cublasLtMatmulPreferenceDestroy(int* handle) { return destroy(handle); }
int cublasLtMatmulPreferenceSetAttribute(int*, int, const void*, size_t) { return 0; }
int cublasLtMatrixLayoutCreate(Layout** layout, int, int64_t rows, int64_t columns, int64_t leading) {
  *layout = new Layout{rows, columns, leading, 0, 1};
  return rows > 0 && columns > 0 ? 0 : 1;
}
int cublasLtMatrixLayoutDestroy(Layout* layout) { return destroy(layout); }
int cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, size_t size) {
  std::memcpy(attribute == 5 ? static_cast<void*>(&layout->batches) : &layout->batch_stride, value, size);
  return 0;
}
int cublasLtMatmulAlgoGetHeuristic(int*, int*, Layout*, Layout*, Layout*, Layout*, int*, int, void*, int* found) { *found = 1; return 0; }
int cublasLtMatmul(int*, int*, const float*, const void* left, Layout* a, const void* right, Layout* b, const float*, const void*,
                   Layout*, void* result, Layout* d, const void*, void*, size_t, void* stream) {
  return enqueue(stream, [=, a = *a, b = *b, d = *d] { multiply(a, left, b, right, d, result); });
}

const char* cudnnGetErrorString(int) { return "the emulated call failed"; }
int cudnnCreate(void*** stream) { return create(stream); }
int cudnnDestroy(void** stream) { return destroy(stream); }
int cudnnSetStream(void** handle, void* stream) { *handle = stream; return 0; }
int cudnnCreateTensorDescriptor(Image** image) { return create(image); }
int cudnnDestroyTensorDescriptor(Image* image) { return destroy(image); }
int cudnnSetTensorNdDescriptorEx(Image* image, int, int, int rank, const int* sizes) { return describe(image, rank, sizes); }
int cudnnCreateFilterDescriptor(Image** image) { return create(image); }
int cudnnDestroyFilterDescriptor(Image* image) { return destroy(image); }
int cudnnSetFilterNdDescriptor(Image* image, int, int, int rank, const int* sizes) { return describe(image, rank, sizes); }
int cudnnCreateConvolutionDescriptor(Convolution** c) { return create(c); }
int cudnnDestroyConvolutionDescriptor(Convolution* c) { return destroy(c); }
int cudnnSetConvolutionNdDescriptor(Convolution* c, int rank, const int* padding, const int* strides, const int* dilations, int, int) {
  *c = {{padding, padding + rank}, {strides, strides + rank}, {dilations, dilations + rank}, 1};
  return 0;
}
int cudnnSetConvolutionGroupCount(Convolution* c, int groups) { c->groups = groups; return 0; }
int cudnnSetConvolutionMathType(Convolution*, int) { return 0; }
int cudnnGetConvolutionForwardAlgorithm_v7(void**, Image*, Image*, Convolution*, Image*, int, int* found, std::array<int, 12>* best) {
  *best = {0, 0, 0, 0, 0, 0, /*deterministic*/ 1};
  *found = 1;
  return 0;
}
int cudnnGetConvolutionForwardWorkspaceSize(void**, Image*, Image*, Convolution*, Image*, int, size_t* size) { *size = 0; return 0; }
int cudnnConvolutionForward(void** stream, const float*, Image* x, const void* input, Image* w, const void* weights, Convolution* c, int,
                            void*, size_t, const float*, Image* y, void* output) {
  return enqueue(*stream, [=, c = *c, x = *x, w = *w, y = *y] { convolve(c, x, input, w, weights, y, output); });
}
}
// clang-format on
// NOLINTEND(misc-unused-parameters, readability-named-parameter)
