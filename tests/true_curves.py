"""The functions of the varying metric's checker, in many digits."""

import mpmath
import numpy as np

from rnncert.verification.metric import curves

precise = np.vectorize(mpmath.mpf, otypes=[object])
FUNCTIONS = {
    "tanh": mpmath.tanh,
    "sigmoid": lambda a: 1 / (1 + mpmath.exp(-a)),
    "softsign": lambda a: a / (1 + abs(a)),
    "elu": lambda a: a if a > 0 else mpmath.expm1(a),
}
CURVES = {
    curves.TANH: mpmath.tanh,
    curves.TANH_SLOPE: lambda a: mpmath.sech(a) ** 2,
    curves.SIGMOID: FUNCTIONS["sigmoid"],
    curves.SIGMOID_SLOPE: lambda a: mpmath.sech(a / 2) ** 2 / 4,
    curves.EXP: mpmath.exp,
    curves.RECIPROCAL: lambda a: 1 / a,
    curves.RELU: lambda a: max(a, 0),
    curves.RELU_SLOPE: lambda a: int(a > 0),
    curves.ASINH: mpmath.asinh,
    curves.LOG_HYPOT: lambda a: mpmath.log1p(a * a) / 2,
}
