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
  if (graph.last_use != 0 && !graph.instance) graph.instance = capture();
  if (graph.instance) {
    driver().replay(graph.instance.get(), stream);
  } else {
    issue(stream);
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
  // Another thread that waits for the whole device spoils a capture. The launches then go one by
  // one, and any error of their own shows there.
  bool is_whole = true;
  try {
    issue(capture_stream_.get());
  } catch (const std::exception&) {
    is_whole = false;
  }
  void* captured = nullptr;
  is_whole &= cu.end_capture.unchecked(capture_stream_.get(), &captured) == 0;
  const Handle graph(captured, cu.destroy_graph.unchecked);
  return is_whole ? make_handle(cu.instantiate, cu.destroy_instance, captured, 0ULL)
                  : Handle(nullptr, nullptr);
}

}  // namespace supple::runtime::cuda
