#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "runtime/cpu/routines.h"

namespace supple::runtime::cpu {
namespace {

/// Up to this length, comparing every pair in vectors beats any sort.
constexpr int64_t kShortRow = 64;
/// One thread's part of a long row.
constexpr int64_t kLeastChunk = 1 << 14;
constexpr int64_t kBlock = 64, kDigitBits = 8, kBuckets = 1 << kDigitBits;

template <class Key>
[[gnu::always_inline]] inline int64_t count_below_any(const Key* keys, int64_t count, Key bound) {
  Key total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t i = 0; i < count; ++i) total += keys[i] < bound;
  return static_cast<int64_t>(total);
}

/// Each key's place is the number of keys that come before it.
template <class Key>
[[gnu::always_inline]] inline void rank_any(const Key* keys, int64_t length, int64_t* order,
                                            int64_t wanted) {
  constexpr int64_t kLanes = 16;
  for (int64_t first = 0; first < length; first += kLanes) {
    const int64_t count = std::min(kLanes, length - first);
    std::array<Key, kLanes> own{}, places{};
    std::copy_n(keys + first, count, own.begin());
    for (int64_t other = 0; other < length; ++other) {
      const auto lead = static_cast<int32_t>(other - first);
      const Key key = keys[other];
#pragma omp simd
      for (int32_t i = 0; i < kLanes; ++i) places[i] += lead < i ? key <= own[i] : key < own[i];
    }
    for (int64_t i = 0; i < count; ++i) {
      if (places[i] < static_cast<Key>(wanted)) order[places[i]] = first + i;
    }
  }
}

SUPPLE_FOR_EACH_VECTOR_WIDTH int64_t count_below_32(const uint32_t* keys, int64_t n, uint32_t top) {
  return count_below_any(keys, n, top);
}
SUPPLE_FOR_EACH_VECTOR_WIDTH int64_t count_below_64(const uint64_t* keys, int64_t n, uint64_t top) {
  return count_below_any(keys, n, top);
}
SUPPLE_FOR_EACH_VECTOR_WIDTH void rank_32(const uint32_t* keys, int64_t n, int64_t* to, int64_t k) {
  rank_any(keys, n, to, k);
}
SUPPLE_FOR_EACH_VECTOR_WIDTH void rank_64(const uint64_t* keys, int64_t n, int64_t* to, int64_t k) {
  rank_any(keys, n, to, k);
}

/// Sorts rows of one length, each on `chunks` threads.
template <class Key, auto kCountBelow, auto kRank>
class RowSorter {
 public:
  RowSorter(int64_t length, int64_t wanted, int chunks)
      : length_(length), wanted_(wanted), chunks_(chunks) {}

  size_t scratch_bytes() const {
    if (length_ <= kShortRow) return 0;
    return align_up(selects() ? chunks_ * room() * sizeof(Entry)
                              : (2 * length_ * sizeof(Entry)) + (chunks_ * sizeof(Counts)));
  }

  void sort(const Key* keys, int64_t* order, std::byte* scratch) const {
    if (length_ <= kShortRow) return kRank(keys, length_, order, wanted_);
    auto* entries = reinterpret_cast<Entry*>(scratch);
    const Entry* sorted = selects() ? select(keys, entries) : sort_by_digits(keys, entries);
    for_each_chunk(wanted_, [&](int64_t /*chunk*/, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) order[i] = static_cast<int64_t>(sorted[i].position);
    });
  }

 private:
  struct Entry {
    Key key, position;
    auto operator<=>(const Entry&) const = default;
  };
  using Counts = std::array<Key, kBuckets>;

  bool selects() const { return wanted_ * 16 * chunks_ <= length_; }
  int64_t room() const { return (2 * wanted_) + kBlock; }

  template <class Body>
  void for_each_chunk(int64_t count, const Body& body) const {
    if (chunks_ == 1) return body(0, 0, count);
    for_each_task(chunks_, count * 4, chunks_, [&](int64_t chunk, std::byte* /*scratch*/) {
      body(chunk, count * chunk / chunks_, count * (chunk + 1) / chunks_);
    });
  }

  /// Keeps the least so far. Once there are enough, most blocks have nothing that beats them.
  const Entry* select(const Key* keys, Entry* entries) const {
    for_each_chunk(length_, [&](int64_t chunk, int64_t begin, int64_t end) {
      Entry* const kept = entries + (chunk * room());
      int64_t count = 0;
      const auto shed = [&] {
        std::nth_element(kept, kept + wanted_ - 1, kept + count);
        count = wanted_;
        return kept[wanted_ - 1].key;
      };
      for (; count < wanted_; ++begin) kept[count++] = {keys[begin], static_cast<Key>(begin)};
      for (Key bound = shed(); begin < end; begin += kBlock) {
        const int64_t block = std::min(kBlock, end - begin);
        if (kCountBelow(keys + begin, block, bound) == 0) continue;
        for (int64_t i = begin; i < begin + block; ++i) {
          kept[count] = {keys[i], static_cast<Key>(i)};
          count += keys[i] < bound ? 1 : 0;
        }
        if (count >= 2 * wanted_) bound = shed();
      }
      shed();
    });
    for (int64_t chunk = 1; chunk < chunks_; ++chunk)
      std::copy_n(entries + (chunk * room()), wanted_, entries + (chunk * wanted_));
    std::sort(entries, entries + (chunks_ * wanted_));
    return entries;
  }

  /// A radix sort from the last digit on, which skips the digits that all keys share.
  const Entry* sort_by_digits(const Key* keys, Entry* from) const {
    Entry* to = from + length_;
    auto* const counts = reinterpret_cast<Counts*>(to + length_);
    for_each_chunk(length_, [&](int64_t chunk, int64_t begin, int64_t end) {
      Key differing = 0;
      for (int64_t i = begin; i < end; ++i) {
        from[i] = {keys[i], static_cast<Key>(i)};
        differing |= keys[i] ^ keys[0];
      }
      counts[chunk][0] = differing;
    });
    Key differing = 0;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) differing |= counts[chunk][0];
    for (int shift = 0; shift < std::numeric_limits<Key>::digits; shift += kDigitBits) {
      const auto digit = [shift](Key key) { return (key >> shift) % kBuckets; };
      if (digit(differing) == 0) continue;
      for_each_chunk(length_, [&](int64_t chunk, int64_t begin, int64_t end) {
        Counts own{};
        for (int64_t i = begin; i < end; ++i) ++own[digit(from[i].key)];
        counts[chunk] = own;
      });
      Key start = 0;
      for (int64_t bucket = 0; bucket < kBuckets; ++bucket) {
        for (int64_t chunk = 0; chunk < chunks_; ++chunk)
          start += std::exchange(counts[chunk][bucket], start);
      }
      for_each_chunk(length_, [&](int64_t chunk, int64_t begin, int64_t end) {
        Counts next = counts[chunk];
        for (int64_t i = begin; i < end; ++i) to[next[digit(from[i].key)]++] = from[i];
      });
      std::swap(from, to);
    }
    return from;
  }

  int64_t length_, wanted_;
  int chunks_;
};

template <class Key, auto kCountBelow, auto kRank>
void sort_rows(const RoutineCall& call) {
  const int64_t rows = call.arguments[2], length = call.arguments[3], wanted = call.arguments[4];
  if (std::cmp_greater(length, std::numeric_limits<Key>::max()))
    throw InputError("cannot sort {} elements; the limit is 2^32 - 1", length);
  // Threads take whole rows if there are enough of those, and otherwise share each.
  const auto chunks = static_cast<int>(
      rows >= call.threads ? 1 : std::clamp<int64_t>(length / kLeastChunk, 1, call.threads));
  const int64_t work = rows * length * 8;
  const int threads = chunks > 1 ? 1 : threads_for(rows, work, call.threads);
  const RowSorter<Key, kCountBelow, kRank> sorter(length, wanted, chunks);
  const auto sort_row = [&](int64_t row, std::byte* scratch) {
    sorter.sort(call.address<Key>(0) + (row * length), call.address<int64_t>(1) + (row * wanted),
                scratch);
  };
  for_each_task(rows, work, threads, sort_row, call.scratch(threads * sorter.scratch_bytes()),
                sorter.scratch_bytes());
}

}  // namespace

void sort(const RoutineCall& call) {
  if (call.arguments[5] == sizeof(uint32_t))
    return sort_rows<uint32_t, count_below_32, rank_32>(call);
  sort_rows<uint64_t, count_below_64, rank_64>(call);
}

}  // namespace supple::runtime::cpu
