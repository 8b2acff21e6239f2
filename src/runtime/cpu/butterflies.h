#pragma once

#include <array>
#include <cstdint>

namespace supple::runtime::cpu {

/// Complex numbers with their parts apart, which is how vectors want them.
template <class T>
struct Planes {
  T *re, *im;

  /// A forward transform of the swapped planes is an inverse transform of these.
  Planes swapped() const { return {im, re}; }
  Planes operator+(int64_t offset) const { return {re + offset, im + offset}; }
};

/// The factors that have a pass, in the order in which they are taken out of a length.
inline constexpr std::array<int64_t, 5> kRadices = {4, 5, 3, 7, 2};

/// One pass of Stockham's transform, from [radix, groups, run] to [groups, radix, run]. A run
/// holds the transforms that earlier passes have split off, for each of the rows done together.
template <class T>
struct Pass {
  Planes<T> from, to;
  /// Root `k * root_step` is exp(-2 pi i k / (radix * groups)).
  Planes<const T> roots;
  int64_t root_step, radix, groups, run;
  /// The part to do.
  int64_t first_group, end_group, first, end;
};

void run_pass(const Pass<float>& pass);
void run_pass(const Pass<double>& pass);

}  // namespace supple::runtime::cpu
