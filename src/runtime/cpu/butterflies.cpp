#include "runtime/cpu/butterflies.h"

#include <cstring>

#include "runtime/cpu/routines.h"

namespace supple::runtime::cpu {
namespace {

template <class T, int kBytes>
struct Vector {
  using Type [[gnu::vector_size(kBytes)]] = T;
};

template <class V>
struct Pair {
  V re, im;

  [[gnu::always_inline]] Pair operator+(const Pair& b) const { return {re + b.re, im + b.im}; }
  [[gnu::always_inline]] Pair operator-(const Pair& b) const { return {re - b.re, im - b.im}; }
  template <class T>
  [[gnu::always_inline]] Pair operator*(T factor) const {
    return {re * factor, im * factor};
  }
  template <class T>
  [[gnu::always_inline]] Pair turned(const Pair<T>& root) const {
    return {(re * root.re) - (im * root.im), (re * root.im) + (im * root.re)};
  }
  [[gnu::always_inline]] Pair times_i() const { return {-im, re}; }
};

/// The transform of one short vector, whose roots of unity are `unit`.
template <int kRadix, class V, class T>
[[gnu::always_inline]] inline void butterfly(const std::array<Pair<V>, kRadix>& x,
                                             const std::array<Pair<T>, kRadix>& unit,
                                             std::array<Pair<V>, kRadix>& y) {
  if constexpr (kRadix == 2) {
    y = {x[0] + x[1], x[0] - x[1]};
  } else if constexpr (kRadix == 4) {
    const Pair<V> even = x[0] + x[2], odd = x[1] + x[3];
    const Pair<V> across = x[0] - x[2], turned = (x[3] - x[1]).times_i();
    y = {even + odd, across + turned, even - odd, across - turned};
  } else {
    // Outputs k and -k share their cosine terms, and their sine terms differ only in sign.
    y[0] = x[0];
#pragma GCC unroll 8
    for (int k = 1; k <= kRadix / 2; ++k) {
      y[0] = y[0] + (x[k] + x[kRadix - k]);
      Pair<V> cosines = x[0], sines{};
#pragma GCC unroll 8
      for (int j = 1; j <= kRadix / 2; ++j) {
        cosines = cosines + ((x[j] + x[kRadix - j]) * unit[j * k % kRadix].re);
        sines = sines + ((x[j] - x[kRadix - j]) * unit[j * k % kRadix].im);
      }
      y[k] = cosines + sines.times_i();
      y[kRadix - k] = cosines - sines.times_i();
    }
  }
}

/// Does as much of one group's run as whole `V`s cover, and returns where it stopped.
template <int kRadix, class V, class T>
[[gnu::always_inline]] inline int64_t sweep(const Pass<T>& pass, int64_t group, int64_t at,
                                            const std::array<Pair<T>, kRadix>& unit,
                                            const std::array<Pair<T>, kRadix>& twiddles) {
  constexpr size_t kBytes = sizeof(V);
  for (constexpr int64_t kLanes = kBytes / sizeof(T); at + kLanes <= pass.end; at += kLanes) {
    std::array<Pair<V>, kRadix> x, y;
#pragma GCC unroll 8
    for (int j = 0; j < kRadix; ++j) {
      const Planes<T> from = pass.from + ((((j * pass.groups) + group) * pass.run) + at);
      std::memcpy(&x[j].re, from.re, kBytes);
      std::memcpy(&x[j].im, from.im, kBytes);
    }
    butterfly<kRadix>(x, unit, y);
#pragma GCC unroll 8
    for (int j = 0; j < kRadix; ++j) {
      const Planes<T> to = pass.to + ((((group * kRadix) + j) * pass.run) + at);
      if (j > 0 && group > 0) y[j] = y[j].turned(twiddles[j]);
      std::memcpy(to.re, &y[j].re, kBytes);
      std::memcpy(to.im, &y[j].im, kBytes);
    }
  }
  return at;
}

/// `pass` is a copy, so that no store can be taken to change it.
template <int kRadix, class T>
[[gnu::always_inline]] inline void run_groups(Pass<T> pass) {
  std::array<Pair<T>, kRadix> unit, twiddles;
  for (int j = 0; j < kRadix; ++j) {
    const Planes<const T> root = pass.roots + (j * pass.groups * pass.root_step);
    unit[j] = {*root.re, *root.im};
  }
  for (int64_t group = pass.first_group; group < pass.end_group; ++group) {
#pragma GCC unroll 8
    for (int j = 0; j < kRadix; ++j) {
      const Planes<const T> root = pass.roots + (j * group * pass.root_step);
      twiddles[j] = {*root.re, *root.im};
    }
    int64_t at = pass.first;
    at = sweep<kRadix, typename Vector<T, 64>::Type>(pass, group, at, unit, twiddles);
    at = sweep<kRadix, typename Vector<T, 16>::Type>(pass, group, at, unit, twiddles);
    sweep<kRadix, T>(pass, group, at, unit, twiddles);
  }
}

template <class T>
[[gnu::always_inline]] inline void run_any(const Pass<T>& pass) {
  switch (pass.radix) {
    case 2: return run_groups<2>(pass);
    case 3: return run_groups<3>(pass);
    case 4: return run_groups<4>(pass);
    case 5: return run_groups<5>(pass);
    default: return run_groups<7>(pass);
  }
}

SUPPLE_FOR_EACH_VECTOR_WIDTH void run_32(const Pass<float>& pass) { run_any(pass); }
SUPPLE_FOR_EACH_VECTOR_WIDTH void run_64(const Pass<double>& pass) { run_any(pass); }

}  // namespace

void run_pass(const Pass<float>& pass) { run_32(pass); }
void run_pass(const Pass<double>& pass) { run_64(pass); }

}  // namespace supple::runtime::cpu
