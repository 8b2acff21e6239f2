#pragma once

#include "base/bytes.h"
#include "runtime/cuda/shared_library.h"

namespace supple::runtime::cuda {

/// The part of CUDA's driver interface that Supple uses, as cuda.h declares it.
struct Driver {
  Driver();

  SharedLibrary library;
  Function<unsigned> initialize{library, "cuInit"};
  Function<int*, int> get_device{library, "cuDeviceGet"};
  Function<void**, int> retain_context{library, "cuDevicePrimaryCtxRetain"};
  Function<void**> current_context{library, "cuCtxGetCurrent"};
  Function<void*> push_context{library, "cuCtxPushCurrent_v2"};
  Function<void**> pop_context{library, "cuCtxPopCurrent_v2"};
  Function<> synchronize_context{library, "cuCtxSynchronize"};

  Function<void**, size_t> allocate{library, "cuMemAlloc_v2"};
  Function<void*> free{library, "cuMemFree_v2"};
  Function<void*, const void*, size_t, void*> upload{library, "cuMemcpyHtoDAsync_v2"};
  Function<void*, const void*, size_t, void*> download{library, "cuMemcpyDtoHAsync_v2"};
  Function<void*, const void*, size_t, void*> copy{library, "cuMemcpyDtoDAsync_v2"};
  Function<void*, unsigned, size_t, void*> fill_words{library, "cuMemsetD32Async"};

  Function<void**, const void*> load_module{library, "cuModuleLoadData"};
  Function<void*> unload_module{library, "cuModuleUnload"};
  Function<void**, void*, const char*> get_function{library, "cuModuleGetFunction"};
  Function<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
           void**, void**>
      launch{library, "cuLaunchKernel"};

  Function<void**, unsigned> create_stream{library, "cuStreamCreate"};
  Function<void*> destroy_stream{library, "cuStreamDestroy_v2"};
  Function<void*> synchronize{library, "cuStreamSynchronize"};
  Function<void**, unsigned> create_event{library, "cuEventCreate"};
  Function<void*> destroy_event{library, "cuEventDestroy_v2"};
  Function<void*, void*> record_event{library, "cuEventRecord"};
  Function<void*, void*, unsigned> await_event{library, "cuStreamWaitEvent"};
  Function<void*, int*> is_capturing{library, "cuStreamIsCapturing"};
  Function<void*, int> begin_capture{library, "cuStreamBeginCapture_v2"};
  Function<void*, void**> end_capture{library, "cuStreamEndCapture"};
  Function<void*> destroy_graph{library, "cuGraphDestroy"};
  Function<void**, void*, unsigned long long> instantiate{library, "cuGraphInstantiateWithFlags"};
  Function<void*, void*> replay{library, "cuGraphLaunch"};
  Function<void*> destroy_instance{library, "cuGraphExecDestroy"};
};

/// Throws Error if the machine has no driver or no GPU.
const Driver& driver();

/// Makes a device's primary context, which PyTorch uses too, the thread's own while it lives.
class ContextScope {
 public:
  explicit ContextScope(int device);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();
};

/// Owns something of the current context's. Any thread may drop it, which waits for the device.
std::shared_ptr<void> own_in_context(void* resource, const Function<void*>& release);

/// Needs a current context. Throws std::bad_alloc.
Bytes allocate_on_device(size_t size);

}  // namespace supple::runtime::cuda
