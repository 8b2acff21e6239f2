#include "runtime/cuda/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace supple::runtime::cuda {

SharedLibrary::SharedLibrary(std::initializer_list<const char*> files,
                             std::string (*describe)(const SharedLibrary&, int))
    : describe_(describe) {
  // A copy that PyTorch has loaded comes first.
  for (const int mode : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
    for (const char* file : files) {
      if (handle_ == nullptr) handle_ = dlopen(file, mode);
    }
  }
  if (handle_ == nullptr) throw Error("CUDA is not available: {} was not found", *files.begin());
}

void* SharedLibrary::find(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr)
    throw Error("CUDA is not available: its libraries are too old to have {}", name);
  return address;
}

void SharedLibrary::fail(const char* function, int status) const {
  throw Error("CUDA's {} failed: {}", function, describe_(*this, status));
}

}  // namespace supple::runtime::cuda
