"""Fits the polynomials of passes/builders/math_functions.py, and prints them as Python.

    python scripts/fit_math_functions.py

Each fit minimizes the largest weighted error, by Lawson's iteration of least squares. The coefficients are
rounded to f32 one at a time, lowest first, and the others are fitted again to make up for each rounding.
"""

import math

import numpy as np

POINTS = 2000
ITERATIONS = 200
erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


def nodes(low, high):
    """Chebyshev nodes, which crowd toward the ends of the interval as a fit's errors do."""
    return (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)


def minimax(basis, wanted):
    emphasis = np.ones(len(wanted))
    for _ in range(ITERATIONS):
        root = np.sqrt(emphasis)
        coefficients = np.linalg.lstsq(basis * root[:, None], wanted * root, rcond=None)[0]
        emphasis *= np.abs(basis @ coefficients - wanted) + 1e-30
        emphasis /= emphasis.sum()
    return coefficients


def fit(name, degree, x, wanted, weight):
    """`weight` turns an error of the polynomial into the relative error of the whole function."""
    basis = np.vander(x, degree + 1, increasing=True) * weight[:, None]
    rest, found = wanted * weight, []
    for power in range(degree + 1):
        found.append(np.float32(minimax(basis[:, power:], rest)[0]))
        rest = rest - basis[:, power] * float(found[-1])
    print(f"{name} = ({', '.join(map(str, found))})  # relative error {np.abs(rest).max():.1e}")


def main():
    r = nodes(-0.35, 0.35)
    fit("_EXP", 4, r, (np.expm1(r) - r) / r**2, r**2 / np.abs(np.expm1(r)))
    f = nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    fit("_LOG", 8, f, (np.log1p(f) - f) / f**2, f**2 / np.abs(np.log1p(f)))
    x = nodes(0, 1)
    fit("_ERF_NEAR_ZERO", 6, x**2, erf(x) / x - 1, x / erf(x))
    x = nodes(1, 4)
    fit("_LOG_ERFC", 6, x - 1, np.log(erfc(x)), erfc(x) / erf(x))


if __name__ == "__main__":
    main()
