#pragma once

#include <functional>

namespace emulator {

/// Does the work now or, if the stream is being captured, adds it to the graph. Returns a status.
int enqueue(void* stream, const std::function<void()>& work);

template <class T>
int create(T** handle) {
  *handle = new T{};
  return 0;
}

template <class T>
int destroy(T* handle) {
  delete handle;
  return 0;
}

}  // namespace emulator
