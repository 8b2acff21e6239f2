#include <array>
#include <bit>

#include "base/error.h"
#include "runtime/cuda/routines.h"
#include "runtime/cuda/shared_library.h"

namespace supple::runtime::cuda {
namespace {

// As cudnn.h declares them.
constexpr int kFloat32 = 0, kChannelsLast = 1, kCrossCorrelation = 1, kPlainMath = 3,
              kDeterministic = 1, kAlgorithms = 8;
/// Those up to this one multiply plainly. The later ones transform, and spread a NaN about.
constexpr int kLastPlainAlgorithm = 3;

struct Candidate {
  int algorithm, status;
  float time;
  size_t scratch_bytes;
  int determinism, math;
  std::array<int, 3> reserved;
};

struct Dnn {
  SharedLibrary library{{"libcudnn.so.9"}, [](const SharedLibrary& self, int status) {
                          return std::string(reinterpret_cast<const char* (*)(int)>(
                              self.find("cudnnGetErrorString"))(status));
                        }};
  Function<void**> create{library, "cudnnCreate"};
  Function<void*> destroy{library, "cudnnDestroy"};
  Function<void*, void*> set_stream{library, "cudnnSetStream"};
  Function<void**> create_tensor{library, "cudnnCreateTensorDescriptor"};
  Function<void*> destroy_tensor{library, "cudnnDestroyTensorDescriptor"};
  Function<void*, int, int, int, const int*> set_tensor{library, "cudnnSetTensorNdDescriptorEx"};
  Function<void**> create_filter{library, "cudnnCreateFilterDescriptor"};
  Function<void*> destroy_filter{library, "cudnnDestroyFilterDescriptor"};
  Function<void*, int, int, int, const int*> set_filter{library, "cudnnSetFilterNdDescriptor"};
  Function<void**> create_convolution{library, "cudnnCreateConvolutionDescriptor"};
  Function<void*> destroy_convolution{library, "cudnnDestroyConvolutionDescriptor"};
  Function<void*, int, const int*, const int*, const int*, int, int> set_convolution{
      library, "cudnnSetConvolutionNdDescriptor"};
  Function<void*, int> set_groups{library, "cudnnSetConvolutionGroupCount"};
  Function<void*, int> set_math{library, "cudnnSetConvolutionMathType"};
  Function<void*, void*, void*, void*, void*, int, int*, Candidate*> rank{
      library, "cudnnGetConvolutionForwardAlgorithm_v7"};
  Function<void*, void*, void*, void*, void*, int, size_t*> scratch_for{
      library, "cudnnGetConvolutionForwardWorkspaceSize"};
  Function<void*, const float*, void*, const void*, void*, const void*, void*, int, void*, size_t,
           const float*, void*, void*>
      convolve{library, "cudnnConvolutionForward"};
};

const Dnn& dnn() {
  static const Dnn* const instance = new Dnn;
  return *instance;
}

class Convolution : public LibraryRoutine {
 public:
  void run(std::span<const int64_t> arguments, const Bytes& scratch, void* stream) override {
    const auto address = [&](int which) { return std::bit_cast<void*>(arguments[which]); };
    const std::span<const int64_t> sizes = arguments.subspan(kAddresses);
    const Plan& plan =
        plans_.find({sizes.begin(), sizes.end()}, [&] { return make_plan(sizes, scratch.size()); });
    const float one = 1, zero = 0;
    dnn().set_stream(handle_.get(), stream);
    dnn().convolve(handle_.get(), &one, plan.input.get(), address(kLeft), plan.filter.get(),
                   address(kRight), plan.operation.get(), plan.algorithm, scratch.data(),
                   scratch.size(), &zero, plan.output.get(), address(kResult));
  }

 private:
  enum Sizes : uint8_t { kBatch, kInputs, kOutputs, kGroups, kFirstAxis };
  struct Plan {
    Handle input = make_handle(dnn().create_tensor, dnn().destroy_tensor);
    Handle output = make_handle(dnn().create_tensor, dnn().destroy_tensor);
    Handle filter = make_handle(dnn().create_filter, dnn().destroy_filter);
    Handle operation = make_handle(dnn().create_convolution, dnn().destroy_convolution);
    int algorithm = 0;
  };

  static void describe(std::span<const int64_t> wide_sizes, const Plan& plan) {
    std::vector<int> sizes;
    for (const int64_t size : wide_sizes) {
      if (size > INT32_MAX)
        throw InputError("the size {} is too large for a convolution on CUDA", size);
      sizes.push_back(static_cast<int>(size));
    }
    std::vector<int> input = {sizes[kBatch], sizes[kInputs]},
                     output = {sizes[kBatch], sizes[kOutputs]};
    std::vector<int> filter = {sizes[kOutputs], sizes[kInputs] / sizes[kGroups]}, padding, strides,
                     dilations;
    const std::array lists = {&input, &output, &filter, &padding, &strides, &dilations};
    // The library wants at least two spatial axes.
    if (sizes.size() == kFirstAxis + lists.size())
      sizes.insert(sizes.begin() + kFirstAxis, {1, 1, 1, 0, 1, 1});
    for (size_t i = kFirstAxis; i < sizes.size(); ++i)
      lists[(i - kFirstAxis) % lists.size()]->push_back(sizes[i]);

    const auto rank = static_cast<int>(input.size());
    dnn().set_tensor(plan.input.get(), kChannelsLast, kFloat32, rank, input.data());
    dnn().set_tensor(plan.output.get(), kChannelsLast, kFloat32, rank, output.data());
    dnn().set_filter(plan.filter.get(), kFloat32, kChannelsLast, rank, filter.data());
    dnn().set_convolution(plan.operation.get(), rank - 2, padding.data(), strides.data(),
                          dilations.data(), kCrossCorrelation, kFloat32);
    dnn().set_groups(plan.operation.get(), sizes[kGroups]);
    dnn().set_math(plan.operation.get(), kPlainMath);
  }

  Plan make_plan(std::span<const int64_t> sizes, size_t scratch_bytes) {
    Plan plan;
    describe(sizes, plan);
    std::array<Candidate, kAlgorithms> candidates{};
    int count = 0;
    void *input = plan.input.get(), *filter = plan.filter.get(), *operation = plan.operation.get(),
         *output = plan.output.get();
    dnn().rank(handle_.get(), input, filter, operation, output, kAlgorithms, &count,
               candidates.data());
    for (const Candidate& candidate : std::span(candidates).first(count)) {
      size_t needed = 0;
      plan.algorithm = candidate.algorithm;
      if (candidate.status == 0 && candidate.determinism == kDeterministic &&
          candidate.algorithm <= kLastPlainAlgorithm &&
          dnn().scratch_for.unchecked(handle_.get(), input, filter, operation, output,
                                      plan.algorithm, &needed) == 0 &&
          needed <= scratch_bytes) {
        return plan;
      }
    }
    throw InputError("cuDNN has no convolution for the sizes [{}]", fmt::join(sizes, ", "));
  }

  Handle handle_ = make_handle(dnn().create, dnn().destroy);
  PlanCache<Plan> plans_;
};

}  // namespace

std::unique_ptr<LibraryRoutine> make_convolution() { return std::make_unique<Convolution>(); }

}  // namespace supple::runtime::cuda
