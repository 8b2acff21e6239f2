#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <list>
#include <memory>
#include <mutex>
#include <numbers>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/fourier_kind.h"
#include "runtime/cpu/butterflies.h"
#include "runtime/cpu/routines.h"

namespace supple::runtime::cpu {
namespace {

/// The rows that are transformed together lie side by side, and so fill a vector.
constexpr int64_t kVectorBytes = 64;
/// Rows go together only while one plane of them is no larger than this.
constexpr int64_t kMostPlaneBytes = 1 << 18;
/// One thread's part of a long row.
constexpr int64_t kLeastChunk = 1 << 14;
constexpr size_t kMostPlans = 32, kMostPlanBytes = 64 << 20;

/// exp(-2 pi i k / n). Taking whole quarter turns out first keeps the angle small, and those exact.
std::complex<double> root_of_unity(int64_t k, int64_t n) {
  const int64_t quarters = ((4 * k) + (n / 2)) / n;
  const auto rest = static_cast<double>((4 * k) - (quarters * n)) / static_cast<double>(n);
  std::complex<double> root = std::polar(1.0, -std::numbers::pi / 2 * rest);
  for (int64_t i = 0; i < quarters; ++i) root = {root.imag(), -root.real()};
  return root;
}

bool has_only_small_factors(int64_t n) {
  for (const int64_t radix : kRadices) {
    while (n % radix == 0) n /= radix;
  }
  return n == 1;
}

/// A length of at least `least` that is quick to transform.
int64_t convenient_length(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t length : {1, 3, 5, 7, 9, 15, 25}) {
    while (length < least) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

template <class T>
class Factors {
 public:
  Factors() = default;
  template <class Formula>
  Factors(int64_t count, const Formula& formula) : count_(count), parts_(2 * count) {
    for (int64_t k = 0; k < count; ++k) {
      const std::complex<double> factor = formula(k);
      parts_[k] = static_cast<T>(factor.real());
      parts_[count + k] = static_cast<T>(factor.imag());
    }
  }

  Planes<const T> planes() const { return {parts_.data(), parts_.data() + count_}; }
  size_t bytes() const { return parts_.size() * sizeof(T); }

 private:
  int64_t count_ = 0;
  std::vector<T> parts_;
};

/// Some rows, as [position, row], and as much room again. `chunks` threads share each step.
template <class T>
struct Block {
  Planes<T> data, spare;
  int64_t rows;
  int chunks;

  template <class Body>
  void share(int64_t count, const Body& body) const {
    if (chunks == 1) return body(0, count);
    for_each_task(chunks, chunks * kLeastChunk * 4, chunks, [&](int64_t chunk, std::byte* /*own*/) {
      body(count * chunk / chunks, count * (chunk + 1) / chunks);
    });
  }

  /// Calls `body(position, row, rows)`, with the loop that can fill vectors inside.
  template <class Body>
  void for_each(int64_t count, const Body& body) const {
    share(count, [&body, rows = rows](int64_t begin, int64_t end) {
      if (rows == 1) {
#pragma omp simd
        for (int64_t k = begin; k < end; ++k) body(k, 0, 1);
        return;
      }
      for (int64_t k = begin; k < end; ++k) {
#pragma omp simd
        for (int64_t row = 0; row < rows; ++row) body(k, row, rows);
      }
    });
  }

  void swap_parts() {
    data = data.swapped();
    spare = spare.swapped();
  }

  void multiply(Planes<const T> by, int64_t count) const {
    for_each(count, [by, x = data](int64_t k, int64_t row, int64_t step) {
      const int64_t at = (k * step) + row;
      const T re = x.re[at], im = x.im[at];
      x.re[at] = (re * by.re[k]) - (im * by.im[k]);
      x.im[at] = (re * by.im[k]) + (im * by.re[k]);
    });
  }

  /// Stockham's transform, for a length with only small factors.
  void run_passes(Planes<const T> roots, int64_t length) {
    int64_t done = 1;
    for (const int64_t radix : kRadices) {
      for (; length % radix == 0; done *= radix, std::swap(data, spare)) {
        length /= radix;
        const int64_t run = done * rows;
        const Pass<T> whole{data, spare, roots, done, radix, length, run, 0, length, 0, run};
        share(std::max(length, run), [&](int64_t begin, int64_t end) {
          Pass<T> part = whole;
          (length > run ? part.first_group : part.first) = begin;
          (length > run ? part.end_group : part.end) = end;
          run_pass(part);
        });
      }
    }
  }
};

/// What the complex transforms of one length share.
template <class T>
class Plan {
 public:
  /// If `is_half`, it also serves real rows of twice the length.
  Plan(int64_t length, bool is_half)
      : length_(length),
        padded_(has_only_small_factors(length) ? length : convenient_length((2 * length) - 1)),
        is_half_(is_half),
        roots_(padded_, [&](int64_t k) { return root_of_unity(k, padded_); }) {
    if (is_half) turns_ = {length + 1, [&](int64_t k) { return root_of_unity(k, 2 * length); }};
    if (padded_ != length) prepare_convolution();
  }

  /// Plans that were used lately are kept, up to a number and a size.
  static std::shared_ptr<const Plan> find(int64_t length, bool is_half) {
    static std::mutex mutex;
    static std::list<std::shared_ptr<const Plan>> recent;
    const auto fits = [&](const auto& p) { return p->length_ == length && p->is_half_ == is_half; };
    std::unique_lock lock(mutex);
    if (const auto found = std::ranges::find_if(recent, fits); found != recent.end()) {
      recent.splice(recent.begin(), recent, found);
      return recent.front();
    }
    lock.unlock();
    auto plan = std::make_shared<const Plan>(length, is_half);
    if (plan->bytes() > kMostPlanBytes) return plan;
    lock.lock();
    recent.push_front(plan);
    size_t count = 0, bytes = 0;
    recent.remove_if([&](const auto& each) {
      bytes += each->bytes();
      return ++count > kMostPlans || bytes > kMostPlanBytes;
    });
    return plan;
  }

  /// The positions that a block needs.
  int64_t room() const { return padded_ + 1; }

  void transform(Block<T>& block, bool is_inverse) const {
    if (is_inverse) block.swap_parts();
    if (padded_ == length_) {
      block.run_passes(roots_.planes(), length_);
    } else {
      convolve(block);
    }
    if (is_inverse) block.swap_parts();
  }

  /// A real row is transformed as a complex one of half the length, with its odd elements as the
  /// imaginary parts. This takes that transform to the real row's spectrum, or back.
  void untangle(Block<T>& block, bool is_inverse) const {
    const Planes<T> x = block.data, y = block.spare;
    const Planes<const T> turns = turns_.planes();
    const T scale = is_inverse ? 1 : 0.5, sign = is_inverse ? 1 : -1;
    if (!is_inverse) {
      std::copy_n(x.re, block.rows, x.re + (length_ * block.rows));
      std::copy_n(x.im, block.rows, x.im + (length_ * block.rows));
    }
    block.for_each(length_ + 1, [=, length = length_](int64_t k, int64_t row, int64_t step) {
      const int64_t at = (k * step) + row, mirror = ((length - k) * step) + row;
      const T re = x.re[at] - x.re[mirror], im = x.im[at] + x.im[mirror];
      const T cosine = sign * turns.re[k], sine = turns.im[k];
      y.re[at] = scale * ((x.re[at] + x.re[mirror]) + ((re * sine) - (im * cosine)));
      y.im[at] = scale * ((x.im[at] - x.im[mirror]) + ((re * cosine) + (im * sine)));
    });
    std::swap(block.data, block.spare);
  }

 private:
  size_t bytes() const {
    return roots_.bytes() + turns_.bytes() + chirp_.bytes() + filter_.bytes();
  }

  /// Bluestein: since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp.
  void convolve(Block<T>& block) const {
    block.multiply(chirp_.planes(), length_);
    for (T* const plane : {block.data.re, block.data.im})
      std::fill(plane + (length_ * block.rows), plane + (padded_ * block.rows), T{0});
    block.run_passes(roots_.planes(), padded_);
    block.multiply(filter_.planes(), padded_);
    block.swap_parts();
    block.run_passes(roots_.planes(), padded_);
    block.swap_parts();
    block.multiply(chirp_.planes(), length_);
  }

  void prepare_convolution() {
    std::vector<T> memory(4 * padded_);
    const Planes<T> taps{memory.data(), memory.data() + padded_};
    // Differences keep the squares from overflowing.
    int64_t square = 0;
    chirp_ = {length_, [&](int64_t k) {
                const int64_t next = (square + (2 * k) + 1) % (2 * length_);
                return root_of_unity(std::exchange(square, next), 2 * length_);
              }};
    for (int64_t k = 0; k < length_; ++k) {
      const int64_t mirror = k == 0 ? 0 : padded_ - k;
      taps.re[k] = taps.re[mirror] = chirp_.planes().re[k];
      taps.im[k] = taps.im[mirror] = -chirp_.planes().im[k];
    }
    Block<T> block{taps, taps + (2 * padded_), 1, 1};
    block.run_passes(roots_.planes(), padded_);
    filter_ = {padded_, [&](int64_t k) {
                 return std::complex<double>(block.data.re[k], block.data.im[k]) /
                        static_cast<double>(padded_);
               }};
  }

  int64_t length_, padded_;
  bool is_half_;
  Factors<T> roots_, turns_, chirp_, filter_;
};

template <class T>
class RowTransformer {
 public:
  RowTransformer(FourierKind kind, int64_t length)
      : kind_(kind),
        length_(length),
        is_halved_(kind >= FourierKind::FromReal && length % 2 == 0),
        plan_(Plan<T>::find(is_halved_ ? length / 2 : length, is_halved_)) {}

  int64_t room() const { return plan_->room(); }

  void transform(const T* source, T* result, int64_t first_row, Block<T> block) const {
    const int64_t terms = (length_ / 2) + 1;
    if (kind_ == FourierKind::FromReal) {
      load(block, source + (first_row * length_), length_, is_halved_);
      plan_->transform(block, false);
      if (is_halved_) plan_->untangle(block, false);
      make_ends_real(block);
      store(block, result + (first_row * 2 * terms), 2 * terms, true);
    } else if (kind_ == FourierKind::ToReal) {
      load(block, source + (first_row * 2 * terms), 2 * terms, true);
      make_ends_real(block);
      is_halved_ ? plan_->untangle(block, true) : add_mirror_image(block);
      plan_->transform(block, true);
      store(block, result + (first_row * length_), length_, is_halved_);
    } else {
      load(block, source + (first_row * 2 * length_), 2 * length_, true);
      plan_->transform(block, kind_ == FourierKind::Inverse);
      store(block, result + (first_row * 2 * length_), 2 * length_, true);
    }
  }

 private:
  /// Each row has `width` numbers, which are real or else go in pairs.
  static void load(const Block<T>& block, const T* rows, int64_t width, bool in_pairs) {
    if (in_pairs) {
      return block.for_each(width / 2, [=, x = block.data](int64_t k, int64_t row, int64_t step) {
        x.re[(k * step) + row] = rows[(row * width) + (2 * k)];
        x.im[(k * step) + row] = rows[(row * width) + (2 * k) + 1];
      });
    }
    block.for_each(width, [=, x = block.data](int64_t k, int64_t row, int64_t step) {
      x.re[(k * step) + row] = rows[(row * width) + k];
      x.im[(k * step) + row] = 0;
    });
  }

  static void store(const Block<T>& block, T* rows, int64_t width, bool in_pairs) {
    // One row at a time, since rows a power of two apart would evict each other from the cache.
    const int64_t step = block.rows;
    block.share(in_pairs ? width / 2 : width, [&](int64_t begin, int64_t end) {
      for (int64_t row = 0; row < step; ++row) {
        T* const to = rows + (row * width);
        const Planes<T> x = block.data + row;
        for (int64_t k = begin; k < end && !in_pairs; ++k) to[k] = x.re[k * step];
        for (int64_t k = begin; k < end && in_pairs; ++k) {
          to[2 * k] = x.re[k * step];
          to[(2 * k) + 1] = x.im[k * step];
        }
      }
    });
  }

  /// The terms that are their own mirror images have no imaginary part.
  void make_ends_real(const Block<T>& block) const {
    std::fill_n(block.data.im, block.rows, T{0});
    if (is_halved_) std::fill_n(block.data.im + (length_ / 2 * block.rows), block.rows, T{0});
  }

  void add_mirror_image(const Block<T>& block) const {
    block.for_each(length_ / 2,
                   [n = length_, x = block.data](int64_t k, int64_t row, int64_t step) {
                     x.re[((n - 1 - k) * step) + row] = x.re[((k + 1) * step) + row];
                     x.im[((n - 1 - k) * step) + row] = -x.im[((k + 1) * step) + row];
                   });
  }

  FourierKind kind_;
  int64_t length_;
  bool is_halved_;
  std::shared_ptr<const Plan<T>> plan_;
};

template <class T>
void transform_rows(const RoutineCall& call) {
  const int64_t rows = call.arguments[2], length = call.arguments[3];
  const RowTransformer<T> transformer(static_cast<FourierKind>(call.arguments[4]), length);
  const int64_t room = transformer.room();
  constexpr int64_t kWidth = sizeof(T), kLanes = kVectorBytes / kWidth;
  const auto most = static_cast<uint64_t>(std::min(rows, kMostPlaneBytes / kWidth / room));
  const int64_t together =
      std::clamp<int64_t>(static_cast<int64_t>(std::bit_floor(most)), 1, kLanes);
  const int64_t blocks = (rows + together - 1) / together;
  // Threads take whole blocks if there are enough of those, and otherwise share each.
  const auto chunks = static_cast<int>(
      blocks >= call.threads ? 1 : std::clamp<int64_t>(room / kLeastChunk, 1, call.threads));
  const int64_t work = rows * room * 16;
  const int threads = chunks > 1 ? 1 : threads_for(blocks, work, call.threads);
  const size_t plane_bytes = align_up(room * together * kWidth);
  const auto transform_block = [&](int64_t block, std::byte* scratch) {
    const auto plane = [&](int i) { return reinterpret_cast<T*>(scratch + (i * plane_bytes)); };
    const int64_t first = block * together;
    transformer.transform(
        call.address<T>(0), call.address<T>(1), first,
        {{plane(0), plane(1)}, {plane(2), plane(3)}, std::min(together, rows - first), chunks});
  };
  for_each_task(blocks, work, threads, transform_block, call.scratch(4 * plane_bytes * threads),
                4 * plane_bytes);
}

}  // namespace

void fourier(const RoutineCall& call) {
  if (call.arguments[5] == sizeof(float)) return transform_rows<float>(call);
  transform_rows<double>(call);
}

}  // namespace supple::runtime::cpu
