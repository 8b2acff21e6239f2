#include <array>
#include <bit>

#include "base/error.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/routines.h"

namespace supple::runtime::cuda {
namespace {

// As cublasLt.h declares them.
constexpr int kFloat32 = 0, kCompute32 = 68, kBatchCount = 5, kBatchStride = 6;
constexpr int kMaxScratch = 1, kReductionSchemes = 3, kAlignmentOfA = 5, kAlignmentOfB = 6,
              kAlignmentOfC = 7, kAlignmentOfD = 8;
/// Splitting the depth is allowed, as long as its parts are not added with atomics.
constexpr uint32_t kReduceInScratch = 2;

struct Heuristic {
  std::array<uint64_t, 8> algorithm;
  size_t scratch_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

struct Blas {
  SharedLibrary library{
      {"libcublasLt.so.13", "libcublasLt.so.12"}, [](const SharedLibrary& self, int status) {
        return std::string(
            reinterpret_cast<const char* (*)(int)>(self.find("cublasLtGetStatusString"))(status));
      }};
  Function<void**> create{library, "cublasLtCreate"};
  Function<void*> destroy{library, "cublasLtDestroy"};
  Function<void**, int, int> create_operation{library, "cublasLtMatmulDescCreate"};
  Function<void*> destroy_operation{library, "cublasLtMatmulDescDestroy"};
  Function<void**, int, uint64_t, uint64_t, int64_t> create_layout{library,
                                                                   "cublasLtMatrixLayoutCreate"};
  Function<void*> destroy_layout{library, "cublasLtMatrixLayoutDestroy"};
  Function<void*, int, const void*, size_t> set_layout{library, "cublasLtMatrixLayoutSetAttribute"};
  Function<void**> create_preference{library, "cublasLtMatmulPreferenceCreate"};
  Function<void*> destroy_preference{library, "cublasLtMatmulPreferenceDestroy"};
  Function<void*, int, const void*, size_t> set_preference{library,
                                                           "cublasLtMatmulPreferenceSetAttribute"};
  Function<void*, void*, void*, void*, void*, void*, void*, int, Heuristic*, int*> choose{
      library, "cublasLtMatmulAlgoGetHeuristic"};
  Function<void*, void*, const float*, const void*, void*, const void*, void*, const float*,
           const void*, void*, void*, void*, const void*, void*, size_t, void*>
      multiply{library, "cublasLtMatmul"};
};

const Blas& blas() {
  static const Blas* const instance = new Blas;
  return *instance;
}

/// The library's matrices are column-major, so it is given result' = right' x left'.
class MatMul : public LibraryRoutine {
 public:
  void run(std::span<const int64_t> arguments, const Bytes& scratch, void* stream) override {
    const auto address = [&](int which) { return std::bit_cast<void*>(arguments[which]); };
    const std::span<const int64_t> sizes = arguments.subspan(kAddresses);
    if (sizes[kDepth] == 0)
      return driver().fill_words(address(kResult), 0,
                                 sizes[kBatches] * sizes[kRows] * sizes[kColumns], stream);
    constexpr int64_t kWidestAccess = 16;
    const auto alignment = uint32_t{1}
                           << std::countr_zero<uint64_t>(arguments[kLeft] | arguments[kRight] |
                                                         arguments[kResult] | kWidestAccess);
    const Plan& plan =
        plans_.find({sizes[kBatches], sizes[kRows], sizes[kColumns], sizes[kDepth], alignment},
                    [&] { return make_plan(sizes, alignment, scratch.size()); });
    const float one = 1, zero = 0;
    blas().multiply(handle_.get(), operation_.get(), &one, address(kRight), plan.right.get(),
                    address(kLeft), plan.left.get(), &zero, address(kResult), plan.result.get(),
                    address(kResult), plan.result.get(), plan.choice.algorithm.data(),
                    scratch.data(), scratch.size(), stream);
  }

 private:
  enum Sizes : uint8_t { kBatches, kRows, kColumns, kDepth };
  struct Plan {
    Handle left, right, result;
    Heuristic choice;
  };

  static Handle layout(int64_t batches, int64_t rows, int64_t columns) {
    if (batches > INT32_MAX)
      throw InputError("on CUDA, a batch has at most {} matrices", INT32_MAX);
    Handle layout =
        make_handle(blas().create_layout, blas().destroy_layout, kFloat32, columns, rows, columns);
    const auto count = static_cast<int32_t>(batches);
    const int64_t stride = rows * columns;
    blas().set_layout(layout.get(), kBatchCount, &count, sizeof count);
    blas().set_layout(layout.get(), kBatchStride, &stride, sizeof stride);
    return layout;
  }

  Plan make_plan(std::span<const int64_t> sizes, uint32_t alignment, uint64_t scratch_bytes) {
    Plan plan{layout(sizes[kBatches], sizes[kRows], sizes[kDepth]),
              layout(sizes[kBatches], sizes[kDepth], sizes[kColumns]),
              layout(sizes[kBatches], sizes[kRows], sizes[kColumns]),
              {}};
    const Handle preference = make_handle(blas().create_preference, blas().destroy_preference);
    blas().set_preference(preference.get(), kMaxScratch, &scratch_bytes, sizeof scratch_bytes);
    blas().set_preference(preference.get(), kReductionSchemes, &kReduceInScratch,
                          sizeof kReduceInScratch);
    for (const int matrix : {kAlignmentOfA, kAlignmentOfB, kAlignmentOfC, kAlignmentOfD}) {
      blas().set_preference(preference.get(), matrix, &alignment, sizeof alignment);
    }
    int found = 0;
    blas().choose(handle_.get(), operation_.get(), plan.right.get(), plan.left.get(),
                  plan.result.get(), plan.result.get(), preference.get(), 1, &plan.choice, &found);
    if (found == 0)
      throw InputError("cuBLASLt cannot multiply with the batches, rows, columns and depth [{}]",
                       fmt::join(sizes, ", "));
    return plan;
  }

  Handle handle_ = make_handle(blas().create, blas().destroy);
  Handle operation_ =
      make_handle(blas().create_operation, blas().destroy_operation, kCompute32, kFloat32);
  PlanCache<Plan> plans_;
};

}  // namespace

std::unique_ptr<LibraryRoutine> make_matmul() { return std::make_unique<MatMul>(); }

}  // namespace supple::runtime::cuda
