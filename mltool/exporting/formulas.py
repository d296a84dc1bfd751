"""Derived columns. A formula's own code is run on stand-ins for arrays, which record what NumPy is asked to do.

SQL stops at an undefined result, such as a division by zero, where NumPy gives an infinity or NaN. So each function
here keeps such arguments away from the engine, and gives NumPy's answer itself.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from mltool.columns.schema import DerivedColumn
from mltool.core.errors import quoted
from mltool.core.expressions import Expression, Lookup, OperandType
from mltool.core.text import folded
from mltool.exporting.columns import CategoryColumn, ExportedColumn, NumberColumn
from mltool.exporting.operations import (
    MAX_EXPONENT,
    NotExportable,
    Values,
    apply,
    constant,
    equal,
    exp,
    is_missing,
    where,
)
from mltool.tables.limits import MAX_MAGNITUDE


def derived_column(derived: DerivedColumn, columns: Mapping[str, ExportedColumn], beside: Values) -> NumberColumn:
    """The counterpart of `DerivedColumn.compute`. `beside` is any values, for the number of rows."""

    def lookup(name: str, form: OperandType) -> _Traced | _TracedText:
        column = columns[derived.inputs[name]]
        return _TracedText(column) if isinstance(column, CategoryColumn) else _Traced(column.values, beside)

    try:
        values = _numbers(_TracedExpression(derived.expression).trace(lookup), beside)
    except NotExportable as error:
        raise NotExportable(f"the formula of {quoted(derived.name)} cannot be exported: {error}") from None
    return NumberColumn(where(abs(values) <= MAX_MAGNITUDE, values, np.nan))


class _TracedExpression(Expression):
    def trace(self, lookup: Lookup) -> Any:
        with np.errstate(all="ignore"):
            return self._formula(lookup)


class _Traced(NDArrayOperatorsMixin):
    """Stands for an array of numbers, or of booleans."""

    def __init__(self, values: Values, beside: Values, is_condition: bool = False) -> None:
        self.values = values
        self.is_condition = is_condition
        self._beside = beside

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any) -> "_Traced":
        beside = self._beside
        if function in (np.bitwise_or, np.bitwise_and):
            left, right = (_condition(operand, beside) for operand in operands)
            return _Traced(left | right if function is np.bitwise_or else left & right, beside, is_condition=True)
        numbers = [_numbers(operand, beside) for operand in operands]
        if function in _CONDITIONS:
            return _Traced(_CONDITIONS[function](*numbers), beside, is_condition=True)
        if function in (np.floor_divide, np.mod):
            divisor = operands[1]
            if isinstance(divisor, _Traced) or not (divisor >= 1 and divisor % 1 == 0):
                raise NotExportable("// and % need a fixed, whole divisor")
        if function not in _FUNCTIONS:
            raise NotExportable(f"it uses {function.__name__.replace('arc', 'a')}")
        return _Traced(_defined(_FUNCTIONS[function](*numbers)), beside)

    def __array_function__(self, function: Any, types: Any, operands: Any, keywords: Any) -> "_Traced":
        assert function is np.where
        beside = self._beside
        condition, *branches = operands
        return _Traced(where(_condition(condition, beside), *(_numbers(one, beside) for one in branches)), beside)


class _TracedText:
    """Stands for an array of normalised text, which a formula can only compare with a constant."""

    def __init__(self, column: CategoryColumn) -> None:
        self._column = column

    def __array_ufunc__(self, compare: np.ufunc, method: str, *operands: Any) -> _Traced:
        texts = np.array(["", *(folded(str(category)) for category in self._column.categories)], object)
        truths = compare(*(texts if operand is self else operand for operand in operands))
        return _Traced(self._column.look_up(truths[1:], missing=truths[0]), beside=self._column.positions)


def _numbers(operand: Any, beside: Values) -> Values:
    if not isinstance(operand, _Traced):
        return constant(float(operand), beside)
    return where(operand.values, 1, 0) if operand.is_condition else operand.values


def _condition(operand: Any, beside: Values) -> Values:
    is_condition = isinstance(operand, _Traced) and operand.is_condition
    return operand.values if is_condition else _numbers(operand, beside) > 0


def _defined(values: Values) -> Values:
    """The values with an engine's own NaN, as from infinity less infinity, made a missing value."""
    return where(abs(values) <= np.inf, values, np.nan)


def _finite(values: Values) -> Values:
    return where(abs(values) < np.inf, values, np.nan)


def _sign(values: Values) -> Values:
    return where(values > 0, 1, where(values < 0, -1, values))


def _divide(numerator: Values, denominator: Values) -> Values:
    is_zero = equal(denominator, 0)
    return where(is_zero, numerator * np.inf, numerator / where(is_zero, np.nan, denominator))


def _floor_divide(values: Values, divisor: Values) -> Values:
    quotient = _finite(values) // divisor
    return where(quotient * divisor > values, quotient - 1, quotient)  # The division may have rounded up.


def _power(base: Values, exponent: Values) -> Values:
    is_infinite = equal(base, 0) & (exponent < 0)
    is_undefined = (base < 0) & (exponent // 1 < exponent)
    power = apply("power", where(is_infinite | is_undefined, np.nan, base), exponent)
    return where(equal(base, 1) | equal(exponent, 0), 1, where(is_infinite, np.inf, power))


def _sqrt(values: Values) -> Values:
    return apply("sqrt", where(values < 0, np.nan, values))


def _log(values: Values) -> Values:
    return where(equal(values, 0), -np.inf, apply("log", where(values > 0, values, np.nan)))


def _log_to_base(base: int, values: Values) -> Values:
    """It is exact at the powers of the base, as NumPy's is, since its floor is often taken."""
    logarithms = _log(values) / np.log(base)
    whole = (_finite(logarithms) + 0.5) // 1
    return where(equal(apply("power", base, whole), values), whole, logarithms)


def _round(values: Values) -> Values:
    """Halves go to the even neighbour."""
    below = values // 1
    return where(values - below > 0.5, below + 1, where(equal(values - below, 0.5), below + below % 2, below))


def _either(takes_left: Values, left: Values, right: Values) -> Values:
    return where(takes_left | is_missing(left), left, right)


_CONDITIONS: dict[np.ufunc, Callable[..., Values]] = {
    np.less: Values.__lt__,
    np.less_equal: Values.__le__,
    np.greater: Values.__gt__,
    np.greater_equal: Values.__ge__,
    np.equal: equal,
    np.not_equal: lambda left, right: where(equal(left, right), 0, 1) > 0,
    np.isnan: is_missing,
}
_FUNCTIONS: dict[np.ufunc, Callable[..., Values]] = {
    np.add: Values.__add__,
    np.subtract: Values.__sub__,
    np.multiply: Values.__mul__,
    np.divide: _divide,
    np.floor_divide: _floor_divide,
    np.mod: lambda values, divisor: values - _floor_divide(values, divisor) * divisor,
    np.power: _power,
    np.negative: Values.__neg__,
    np.positive: lambda values: values,
    np.abs: abs,
    np.sign: _sign,
    np.sqrt: _sqrt,
    np.hypot: lambda left, right: _sqrt(left * left + right * right),
    np.exp: lambda values: where(values > MAX_EXPONENT, np.inf, exp(values)),
    np.log: _log,
    np.log2: partial(_log_to_base, 2),
    np.log10: partial(_log_to_base, 10),
    np.log1p: lambda values: _log(values + 1),
    np.sin: lambda values: apply("sin", _finite(values)),
    np.cos: lambda values: apply("cos", _finite(values)),
    np.floor: lambda values: values // 1,
    np.ceil: lambda values: -(-values // 1),
    np.rint: _round,
    np.minimum: lambda left, right: _either(left < right, left, right),
    np.maximum: lambda left, right: _either(left > right, left, right),
}
