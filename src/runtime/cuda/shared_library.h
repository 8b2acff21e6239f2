#pragma once

#include <initializer_list>
#include <memory>
#include <string>

namespace supple::runtime::cuda {

/// One of NVIDIA's libraries, opened at run time so that Supple builds and runs without them.
/// Enumerations are passed as int, and handles and device addresses as pointers.
class SharedLibrary {
 public:
  /// Takes the first of `files` that opens. Throws Error if none does.
  SharedLibrary(std::initializer_list<const char*> files,
                std::string (*describe)(const SharedLibrary&, int status));

  void* find(const char* name) const;
  [[noreturn]] void fail(const char* function, int status) const;

 private:
  void* handle_ = nullptr;
  std::string (*describe_)(const SharedLibrary&, int);
};

/// A function of such a library, which returns a status. Calling it throws unless that is 0.
template <class... Parameters>
class Function {
 public:
  Function(const SharedLibrary& library, const char* name)
      : unchecked(reinterpret_cast<int (*)(Parameters...)>(library.find(name))),
        library_(library),
        name_(name) {}

  void operator()(Parameters... arguments) const {
    if (const int status = unchecked(arguments...); status != 0) library_.fail(name_, status);
  }

  int (*const unchecked)(Parameters...);

 private:
  const SharedLibrary& library_;
  const char* name_;
};

using Handle = std::unique_ptr<void, int (*)(void*)>;

/// Calls `create(&handle, arguments...)`, and owns the result.
template <class Create, class... Arguments>
Handle make_handle(const Create& create, const Function<void*>& destroy, Arguments... arguments) {
  void* handle = nullptr;
  create(&handle, arguments...);
  return {handle, destroy.unchecked};
}

}  // namespace supple::runtime::cuda
