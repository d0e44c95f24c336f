"""Exponentials, powers and trigonometry that give the same bits everywhere.

Each library's own differ in the last bits, and NumPy's differ between processors. These use only
operations that round alike on all of them, and are elementwise in the way that `formulas` are.
They err by under two units in the last place; `power` by about p, and `root` by about 1 / p, more.
"""

from math import factorial, log, pi, sqrt
from typing import Any

import numpy as np

WHOLE = 1.5 * 2.0**52  # adding this rounds a small float, and leaves the result in its lowest bits
LN2 = log(2)
# Each of these is a sum whose first parts are so short that whole multiples of them are exact.
LN2_PARTS = 0.6931471803691238, 1.9082149292705877e-10
RIGHT_ANGLE_PARTS = 1.570796325802803, 9.920935791635221e-10, 5.170182981794105e-19
SQRT_HALF_BITS = int(np.float64(sqrt(0.5)).view(np.int64))
LARGEST_P = 2.0**64  # a larger exponent gives the same: 0, 1 or infinity

# The coefficients of polynomials, highest first. All are Taylor's, but for the last, which
# interpolates (arcsin(x) - x) / x³, in x², at the Chebyshev points of [0, 1/4].
EXP = tuple(1 / factorial(n) for n in range(13, 1, -1))
ARTANH = tuple(2 / n for n in range(21, 1, -2))
SIN = tuple((-1) ** (n // 2) / factorial(n) for n in range(17, 1, -2))
COS = tuple((-1) ** (n // 2) / factorial(n) for n in range(16, 0, -2))
ARCSIN = (
    0.028169218060881414,
    -0.010749050339697808,
    0.01603551434914882,
    0.0078029494773533175,
    0.011875494382636922,
    0.013929652902326633,
    0.017355259955786323,
    0.02237204763174451,
    0.03038194736709848,
    0.044642857103423646,
    0.07500000000020764,
    0.1666666666666665,
)


def exp(x: Any) -> Any:
    """Return e to the power of `x`, which may be infinite. NaN stays NaN."""
    x = _clipped(x, 750.0)
    n = _rounded(x * (1 / LN2))
    return _scaled_exp((x - n * LN2_PARTS[0]) - n * LN2_PARTS[1], n)


def ln(x: Any) -> Any:
    """Return the natural logarithm of a finite `x` above 0. NaN stays NaN."""
    exponent, rest = _logarithm(x)
    return exponent * LN2_PARTS[0] + (rest + exponent * LN2_PARTS[1]) + x * 0.0


def power(x: Any, p: float) -> Any:
    """Return a finite `x`, of 0 or more, to the power of `p`, which is above 0."""
    high, low = _halves(min(p, LARGEST_P))
    return _power(x, high, low)


def root(x: Any, p: float) -> Any:
    """Undo `power`. The exponent 1 / p is not rounded, which would cost hundreds of units."""
    p = min(max(p, 1 / LARGEST_P), LARGEST_P)
    (p_high, p_low), (high, _) = _halves(p), _halves(1 / p)
    return _power(x, high, ((1 - high * p_high) - high * p_low) / p)


def sin_and_cos(x: Any) -> tuple[Any, Any]:
    """Return both for a finite angle in radians."""
    x = np.fmod(x, 2 * pi * 2**20)  # moves only huge angles, and by less than their own rounding
    n = _rounded(x * (2 / pi))
    for part in RIGHT_ANGLE_PARTS:
        x = x - n * part
    square = x * x
    sin, cos = x + x * square * _polynomial(SIN, square), 1.0 + square * _polynomial(COS, square)
    n = n - 4.0 * _rounded(n * 0.25)  # from -2 to 2 right angles, to turn back by
    turn_sin, turn_cos = n * (2.0 - np.abs(n)), 1.0 - np.abs(n)
    return sin * turn_cos + cos * turn_sin, cos * turn_cos - sin * turn_sin


def arcsin(x: Any) -> Any:
    """Return the angle whose sine is `x`, from 0 to 1."""
    is_steep = (x > 0.5) * 1.0  # the angle is then π / 2, less twice that of a smaller sine
    x = np.minimum(x, np.sqrt((1.0 - x) * 0.5))
    angle = x + x * (x * x) * _polynomial(ARCSIN, x * x)
    return is_steep * (pi / 2) + (1.0 - 3.0 * is_steep) * angle


def bits_of(x: Any) -> Any:
    return x.view(np.int64)


def from_bits(bits: Any) -> Any:
    return bits.view(np.float64)


def _power(x: Any, high: float, low: float) -> Any:
    """Return `x` to the power of `high + low`, where `high` has only half of a float's bits."""
    exponent, rest = _logarithm(x)
    rest = rest * (high + low)
    n = _rounded(_clipped(exponent * high + rest * (1 / LN2), 1100.0))
    rest = ((exponent * high - n) + exponent * low) * LN2 + rest
    return _scaled_exp(_clipped(rest, 0.5), n) * (x > 0)


def _scaled_exp(x: Any, n: Any) -> Any:
    """Return 2ⁿ exp(x), for a small `x`. Two factors reach past both ends of a float's range."""
    half = _rounded(n * 0.5)
    return (1.0 + (x + x * x * _polynomial(EXP, x))) * _two_to_the(half) * _two_to_the(n - half)


def _logarithm(x: Any) -> tuple[Any, Any]:
    """Return the whole number e, and ln(m), such that `x` is 2ᵉ m and m is within √2 of 1."""
    lift = (x < 2.0**-1000) * 64.0  # for subnormals
    bits = bits_of(x * _two_to_the(lift))
    exponent = (bits - SQRT_HALF_BITS) >> 52
    excess = from_bits(bits - (exponent << 52)) - 1.0
    ratio = excess / (2.0 + excess)  # ln(m) is twice the artanh of this
    square = ratio * ratio
    return exponent - lift, excess - ratio * (excess - square * _polynomial(ARTANH, square))


def _polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    """Use Horner's rule on the odd and the even powers apart, which a processor can overlap."""
    square, odd, even = x * x, x * 0.0, x * 0.0
    for coefficient in coefficients:
        odd *= square
        odd += coefficient
        odd, even = even, odd  # the last coefficient is the even one
    return even + x * odd


def _two_to_the(n: Any) -> Any:
    return from_bits(bits_of(n + (WHOLE + 1023)) << 52)


def _rounded(x: Any) -> Any:
    return (x + WHOLE) - WHOLE


def _clipped(x: Any, size: float) -> Any:
    return np.minimum(np.maximum(x, -size), size)


def _halves(x: float) -> tuple[float, float]:
    """Split `x` into two floats of 26 bits each, by Veltkamp's method."""
    stretched = x * (2.0**27 + 1)
    high = stretched - (stretched - x)
    return high, x - high
