#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/cpu/routines.h"

namespace supple::runtime::cpu {
namespace {

enum Field : uint8_t { kLeft, kTop, kRight, kBottom, kGroup, kFields };

/// Boxes with each field in a row of its own.
template <class T>
struct Boxes {
  T* fields;
  int64_t stride;
  T& at(Field field, int64_t box) const { return fields[(field * stride) + box]; }
};

/// The arithmetic is in torchvision's order, so that a box at the threshold meets the same fate.
template <class T>
[[gnu::always_inline]] inline bool overlaps_any(Boxes<T> kept, int64_t begin, int64_t end,
                                                Boxes<T> all, int64_t box, T threshold) {
  constexpr int64_t kBetweenExits = 128;
  const T left = all.at(kLeft, box), top = all.at(kTop, box), right = all.at(kRight, box),
          bottom = all.at(kBottom, box), group = all.at(kGroup, box);
  const T area = (right - left) * (bottom - top);
  for (; begin < end; begin += kBetweenExits) {
    const int64_t stop = std::min(begin + kBetweenExits, end);
    int32_t hits = 0;
#pragma omp simd reduction(| : hits)
    for (int64_t i = begin; i < stop; ++i) {
      const T x1 = kept.at(kLeft, i), y1 = kept.at(kTop, i), x2 = kept.at(kRight, i),
              y2 = kept.at(kBottom, i);
      const T width = (right < x2 ? right : x2) - (x1 < left ? left : x1);
      const T height = (bottom < y2 ? bottom : y2) - (y1 < top ? top : y1);
      const T shared = (width > 0 ? width : 0) * (height > 0 ? height : 0);
      hits |= (shared / ((x2 - x1) * (y2 - y1) + area - shared) > threshold) &
              (kept.at(kGroup, i) == group);
    }
    if (hits != 0) return true;
  }
  return false;
}

SUPPLE_FOR_EACH_VECTOR_WIDTH bool overlaps_32(Boxes<float> kept, int64_t begin, int64_t end,
                                              Boxes<float> all, int64_t box, float threshold) {
  return overlaps_any(kept, begin, end, all, box, threshold);
}
SUPPLE_FOR_EACH_VECTOR_WIDTH bool overlaps_64(Boxes<double> kept, int64_t begin, int64_t end,
                                              Boxes<double> all, int64_t box, double threshold) {
  return overlaps_any(kept, begin, end, all, box, threshold);
}

/// Threads test a block of boxes against those kept before it. Only the tests within a block
/// must follow one another.
template <class T, auto kOverlaps>
void suppress_boxes(const RoutineCall& call) {
  constexpr int64_t kBlock = 128;
  const int64_t count = call.arguments[3];
  if (count == 0) return;
  const Boxes<T> all{call.address<T>(0), count};
  const Boxes<T> kept{reinterpret_cast<T*>(call.scratch(kFields * count * sizeof(T))), count};
  auto* const keeps = call.address<bool>(2);
  // Rounded down, the threshold has the same numbers above it.
  const double exact = *call.address<double>(1);
  auto threshold = static_cast<T>(exact);
  if (threshold > exact) threshold = std::nextafter(threshold, std::numeric_limits<T>::lowest());
  // If the groups are in order, those before a box's own need no look.
  const T* const groups = &all.at(kGroup, 0);
  const bool is_grouped = std::is_sorted(groups, groups + count);
  const auto first_rival = [&](int64_t box, int64_t end) -> int64_t {
    const T* const begin = &kept.at(kGroup, 0);
    return is_grouped ? std::lower_bound(begin, begin + end, groups[box]) - begin : 0;
  };
  int64_t total = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t block = std::min(kBlock, count - first), before = total;
    const int64_t from = first_rival(first, before);
    for_each_task(block, block * (before - from) / 2, call.threads,
                  [&](int64_t i, std::byte* /*scratch*/) {
                    keeps[first + i] = !kOverlaps(kept, from, before, all, first + i, threshold);
                  });
    for (int64_t box = first; box < first + block; ++box) {
      keeps[box] = keeps[box] && !kOverlaps(kept, before, total, all, box, threshold);
      if (!keeps[box]) continue;
      for (const Field field : {kLeft, kTop, kRight, kBottom, kGroup})
        kept.at(field, total) = all.at(field, box);
      ++total;
    }
  }
}

}  // namespace

void suppress(const RoutineCall& call) {
  if (call.arguments[4] == sizeof(float)) return suppress_boxes<float, overlaps_32>(call);
  suppress_boxes<double, overlaps_64>(call);
}

}  // namespace supple::runtime::cpu
