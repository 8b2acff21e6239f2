// Stands in for libcuda.so.1.
#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "ptx.h"
#include "stream.h"

using namespace emulator;

namespace {

using Graph = std::vector<std::function<void()>>;
using Module = std::map<std::string, Kernel>;
struct Stream {
  Graph* capture;
};

std::string last_problem;
int context_depth = 0, replays = 0;

int attempt(const std::function<void()>& work) {
  try {
    if (context_depth == 0) throw std::runtime_error("there is no current context");
    work();
    return 0;
  } catch (const std::exception& error) {
    last_problem = error.what();
    return 1;
  }
}

int copy(void* to, const void* from, size_t size, void* stream, bool to_device, bool from_device) {
  return enqueue(stream, [=] {
    if (size > 0)
      std::memcpy(to_device ? checked(to, size) : to, from_device ? checked(from, size) : from,
                  size);
  });
}

}  // namespace

int emulator::enqueue(void* stream, const std::function<void()>& work) {
  Graph* graph = stream == nullptr ? nullptr : static_cast<Stream*>(stream)->capture;
  return attempt([&] { graph != nullptr ? graph->push_back(work) : work(); });
}

// clang-format off
extern "C" {
int emulated_graph_replays() { return replays; }

int cuGetErrorString(int /*status*/, const char** text) { *text = last_problem.c_str(); return 0; }
int cuInit(unsigned /*flags*/) { return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return ordinal; }
int cuDevicePrimaryCtxRetain(void** context, int /*device*/) { *context = &context_depth; return 0; }
int cuCtxGetCurrent(void** context) { *context = &context_depth; return 0; }
int cuCtxPushCurrent_v2(void* /*context*/) { ++context_depth; return 0; }
int cuCtxPopCurrent_v2(void** /*context*/) { --context_depth; return 0; }
int cuCtxSynchronize() { return 0; }

int cuMemAlloc_v2(void** address, size_t size) { return attempt([&] { *address = allocate(size); }); }
int cuMemFree_v2(void* address) { return attempt([&] { release(address); }); }
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t size, void* stream) { return copy(to, from, size, stream, true, false); }
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t size, void* stream) { return copy(to, from, size, stream, false, true); }
int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t size, void* stream) { return copy(to, from, size, stream, true, true); }
int cuMemsetD32Async(void* to, unsigned word, size_t count, void* stream) {
  return enqueue(stream, [=] { std::fill_n(static_cast<unsigned*>(checked(to, count * sizeof word)), count, word); });
}

int cuModuleLoadData(Module** module, const char* text) { return attempt([&] { *module = new Module(parse_ptx(text)); }); }
int cuModuleUnload(Module* module) { return destroy(module); }
int cuModuleGetFunction(Kernel** kernel, Module* module, const char* name) { return attempt([&] { *kernel = &module->at(name); }); }
int cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned /*y*/, unsigned /*z*/, unsigned threads, unsigned /*height*/,
                   unsigned /*depth*/, unsigned /*shared*/, void* stream, uint64_t** parameters, void** /*extra*/) {
  std::vector<uint64_t> arguments;
  for (const uint64_t* parameter : std::span(parameters, kernel->parameter_count)) arguments.push_back(*parameter);
  return enqueue(stream, [=] { run(*kernel, blocks, threads, arguments); });
}

int cuEventCreate(int** event, unsigned /*flags*/) { return create(event); }
int cuEventDestroy_v2(int* event) { return destroy(event); }
int cuEventRecord(int* /*event*/, Stream* /*stream*/) { return 0; }
int cuStreamWaitEvent(Stream* /*stream*/, int* /*event*/, unsigned /*flags*/) { return 0; }
int cuStreamCreate(Stream** stream, unsigned /*flags*/) { return create(stream); }
int cuStreamDestroy_v2(Stream* stream) { return destroy(stream); }
int cuStreamSynchronize(Stream* /*stream*/) { return 0; }
int cuStreamIsCapturing(Stream* stream, int* status) { *status = stream != nullptr && stream->capture != nullptr ? 1 : 0; return 0; }
int cuStreamBeginCapture_v2(Stream* stream, int /*mode*/) { return create(&stream->capture); }
int cuStreamEndCapture(Stream* stream, Graph** graph) { *graph = stream->capture; stream->capture = nullptr; return 0; }
int cuGraphDestroy(Graph* graph) { return destroy(graph); }
int cuGraphInstantiateWithFlags(Graph** instance, Graph* graph, unsigned long long /*flags*/) { *instance = new Graph(*graph); return 0; }
int cuGraphExecDestroy(Graph* instance) { return destroy(instance); }
int cuGraphLaunch(Graph* instance, void* stream) {
  ++replays;
  return enqueue(stream, [=] { for (const auto& work : *instance) work(); });
}
}
// clang-format on
