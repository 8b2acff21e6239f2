#pragma once

#include "ops/elementwise.h"

/// Reductions over runs of rows whose lengths come from data.
namespace supple::ops {

/// For each of `count` rows, how many of `ends` it is at or past.
Value segment_of_each(Value ends, Size count);

enum class BagMode : uint8_t { Sum, Mean, Max };
struct BagOptions {
  BagMode mode = BagMode::Sum;
  Value weights{};  // one for each index
  bool includes_last_offset = false;
  std::optional<Size> padding{};  // an index to leave out
};
struct Bags {
  Value result;
  Value bag_of_index, counts;
  Value chosen{};  // for Max, the row of the table that each element came from
};
/// Bag i reduces the table's rows `indices[offsets[i]:offsets[i + 1]]`. An empty one gives zeros.
Bags embedding_bag(Value table, Value indices, Value offsets, const BagOptions& options);

}  // namespace supple::ops
