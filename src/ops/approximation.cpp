#include "ops/approximation.h"

#include <cmath>
#include <numbers>

namespace supple::ops {

Value fitted(Value x, double low, double high,
             const std::function<long double(long double)>& exact) {
  // Interpolating at Chebyshev's nodes gives the terms of his series.
  constexpr int kNodes = 48;
  const long double middle = (low + high) / 2, radius = (high - low) / 2;
  std::vector<long double> terms(kNodes);
  long double largest = 0;
  for (int node = 0; node < kNodes; ++node) {
    const long double angle = std::numbers::pi_v<long double> * (node + 0.5L) / kNodes;
    const long double y = exact(middle + (radius * std::cos(angle)));
    largest = std::max(largest, std::abs(y));
    for (int k = 0; k < kNodes; ++k) terms[k] += 2 * y * std::cos(k * angle) / kNodes;
  }
  const long double negligible = largest * (x.dtype() == DType::F64 ? 0x1p-55 : 0x1p-26);
  while (terms.size() > 2 && std::abs(terms.back()) < negligible) terms.pop_back();

  // Clenshaw's recurrence.
  const Value t = (x - static_cast<double>(middle)) * static_cast<double>(1 / radius);
  Value sum = like(x, static_cast<double>(terms.back())), previous = like(x, 0);
  for (size_t k = terms.size() - 2; k > 0; --k)
    previous = std::exchange(sum, (t + t) * sum - previous + static_cast<double>(terms[k]));
  return t * sum - previous + static_cast<double>(terms[0] / 2);
}

}  // namespace supple::ops
