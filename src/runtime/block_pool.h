#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/bytes.h"

namespace supple::runtime {

/// Takes back large outputs when the caller drops them. The system would unmap such a block, and
/// clearing its pages again can take longer than the call that fills them.
class BlockPool {
 public:
  /// The block may outlive the pool, and may be dropped by any thread.
  Bytes take(size_t size);

 private:
  struct Idle {
    std::mutex mutex;
    std::vector<Bytes> blocks;  // the oldest first
  };
  std::shared_ptr<Idle> idle_ = std::make_shared<Idle>();
};

}  // namespace supple::runtime
