"""Cases for the functions that are approximated, or that work on a float's bits."""

import torch
from torch import special as S

CASES = [
    lambda special: (special.asin(), special.acos(), special.atan(), special.angle()),
    lambda special: (special.asinh(), special.acosh(), special.atanh(), special.sinh()),
    lambda special, odd: (special.atan2(odd), special.hypot(odd), special.cosh()),
    lambda special: (special.erfc(), special.erfinv(), S.erfcx(special), S.ndtri(special)),
    lambda special: (special.lgamma(), special.digamma(), S.log_ndtr(special)),
    lambda double: (double.polygamma(2), S.zeta(double.abs() * 3, double.flip(0))),
    lambda x: (x.i0(), S.i0e(x), S.i1(x), S.i1e(x)),
    lambda x: (S.modified_bessel_i0(x), S.modified_bessel_i1(x), S.spherical_bessel_j0(x)),
    lambda x: (S.modified_bessel_k0(x), S.scaled_modified_bessel_k0(x)),
    lambda x: (S.modified_bessel_k1(x), S.scaled_modified_bessel_k1(x)),
    lambda x: (S.bessel_j0(x * 4), S.bessel_j1(x * 4), S.bessel_y0(x * 4), S.bessel_y1(x * 4)),
    lambda double, j: (S.chebyshev_polynomial_t(double, j), S.chebyshev_polynomial_u(double, j)),
    lambda double, j: (S.chebyshev_polynomial_v(double, j), S.chebyshev_polynomial_w(double, 3)),
    lambda double, j: (S.shifted_chebyshev_polynomial_t(double, j), S.zeta(j, double)),
    lambda double, j: S.shifted_chebyshev_polynomial_u(double, j),
    lambda double, j: S.shifted_chebyshev_polynomial_v(double, j),
    lambda double, j: S.shifted_chebyshev_polynomial_w(double, j),
    lambda special, odd: (special.fmax(odd), special.fmin(odd), 1 / special.copysign(odd)),
    lambda special, i, half: (special.signbit(), i.signbit(), half.signbit()),
    lambda special, odd: special.nextafter(odd).nan_to_num(1).view(torch.int32),
    lambda bfloat: bfloat.nextafter(-bfloat).view(torch.int16),
    lambda special, double: (*special.frexp(), *(double * 1e-310).frexp()),
    lambda i, j, u8: (i << j, i >> j, u8 >> 3, i.bitwise_left_shift(2), u8.bitwise_right_shift(9)),
]
