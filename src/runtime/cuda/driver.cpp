#include "runtime/cuda/driver.h"

#include <map>
#include <mutex>

namespace supple::runtime::cuda {
namespace {

std::string describe(const SharedLibrary& library, int status) {
  const char* text = nullptr;
  Function<int, const char**>(library, "cuGetErrorString").unchecked(status, &text);
  return text != nullptr ? text : std::to_string(status);
}

void* primary_context(int ordinal) {
  static std::mutex mutex;
  static auto* const contexts = new std::map<int, void*>;
  const std::scoped_lock lock(mutex);
  void*& context = (*contexts)[ordinal];
  if (context == nullptr) {
    int device = 0;
    driver().get_device(&device, ordinal);
    driver().retain_context(&context, device);
  }
  return context;
}

}  // namespace

Driver::Driver() : library({"libcuda.so.1"}, describe) { initialize(0); }

const Driver& driver() {
  static const Driver* const instance = new Driver;
  return *instance;
}

ContextScope::ContextScope(int device) { driver().push_context(primary_context(device)); }

ContextScope::~ContextScope() {
  void* context = nullptr;
  driver().pop_context.unchecked(&context);
}

std::shared_ptr<void> own_in_context(void* resource, const Function<void*>& release) {
  const Driver& cu = driver();
  void* context = nullptr;
  cu.current_context(&context);
  return {resource, [&cu, &release, context](void* dropped) {
            // At exit the driver may be gone already, and the resource with it.
            if (cu.push_context.unchecked(context) != 0) return;
            cu.synchronize_context.unchecked();
            release.unchecked(dropped);
            void* popped = nullptr;
            cu.pop_context.unchecked(&popped);
          }};
}

Bytes allocate_on_device(size_t size) {
  constexpr int kOutOfMemory = 2;
  void* address = nullptr;
  const int status = driver().allocate.unchecked(&address, std::max<size_t>(size, 1));
  if (status == kOutOfMemory) throw std::bad_alloc();
  if (status != 0) driver().library.fail("cuMemAlloc", status);
  return {own_in_context(address, driver().free), address, size};
}

}  // namespace supple::runtime::cuda
