#include "runtime/cuda/launch_queue.h"

#include <algorithm>
#include <bit>

namespace supple::runtime::cuda {
namespace {

constexpr size_t kMaxGraphs = 256, kLeastLaunchesInGraph = 3;
constexpr size_t kScratchBytes = size_t{32} << 20;

}  // namespace

void LaunchQueue::add(const format::LaunchT& launch, void* function,
                      std::span<const int64_t> registers, bool is_repeatable, void* stream) {
  if (!is_repeatable) flush(stream);
  words_.insert(words_.end(), {static_cast<int64_t>(launch.routine),
                               std::bit_cast<int64_t>(function), registers[launch.tasks],
                               registers[launch.block_size], std::ssize(launch.arguments)});
  for (const int32_t argument : launch.arguments) words_.push_back(registers[argument]);
  ++count_;
  if (!is_repeatable) flush(stream);
}

void LaunchQueue::flush(void* stream) {
  if (count_ < kLeastLaunchesInGraph) {
    issue(stream);
    return discard();
  }
  if (graphs_.size() == kMaxGraphs && !graphs_.contains(words_)) {
    graphs_.erase(std::ranges::min_element(
        graphs_, {}, [](const auto& entry) { return entry.second.last_use; }));
  }
  Graph& graph = graphs_[words_];
  // Capturing costs several runs' worth, and most shapes that come only once never come again.
  if (graph.last_use == 0) {
    issue(stream);
  } else {
    if (!graph.instance) graph.instance = capture();
    driver().replay(graph.instance.get(), stream);
  }
  graph.last_use = ++clock_;
  discard();
}

void LaunchQueue::issue(void* stream) {
  for (std::span<int64_t> rest = words_; !rest.empty();
       rest = rest.subspan(kHeaderSize + rest[kArgumentCount])) {
    const std::span<int64_t> arguments = rest.subspan(kHeaderSize, rest[kArgumentCount]);
    const auto routine = static_cast<format::Routine>(rest[kRoutine]);
    if (routine == format::Routine::Kernel) {
      parameters_.clear();
      for (int64_t& argument : arguments) parameters_.push_back(&argument);
      driver().launch(std::bit_cast<void*>(rest[kFunction]), rest[kBlocks], 1, 1, rest[kBlockSize],
                      1, 1, 0, stream, parameters_.data(), nullptr);
      continue;
    }
    const bool multiplies = routine == format::Routine::MatMul;
    std::unique_ptr<LibraryRoutine>& library = multiplies ? matmul_ : convolution_;
    if (!library) library = multiplies ? make_matmul() : make_convolution();
    if (scratch_.size() == 0) scratch_ = allocate_on_device(kScratchBytes);
    library->run(arguments, scratch_, stream);
  }
}

Handle LaunchQueue::capture() {
  constexpr unsigned kNonBlocking = 1;
  constexpr int kRelaxed = 2;
  const Driver& cu = driver();
  // The caller's stream may be the default one, which cannot be captured.
  if (!capture_stream_)
    capture_stream_ = make_handle(cu.create_stream, cu.destroy_stream, kNonBlocking);
  cu.begin_capture(capture_stream_.get(), kRelaxed);
  const auto finish = [&] {
    void* graph = nullptr;
    cu.end_capture.unchecked(capture_stream_.get(), &graph);
    return Handle(graph, cu.destroy_graph.unchecked);
  };
  try {
    issue(capture_stream_.get());
  } catch (...) {
    finish();
    throw;
  }
  return make_handle(cu.instantiate, cu.destroy_instance, finish().get(), 0ULL);
}

}  // namespace supple::runtime::cuda
