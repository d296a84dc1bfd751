"""The expression language for a whole generation of candidates: vectors, reductions and constraints.

Every value has a row for each candidate, or one for all, and a column for each element.
"""

import ast
import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Floats, Mask
from mltool.core.errors import UsageError, quoted
from mltool.core.expressions import FUNCTIONS, MAX_DEPTH, Expression, Form, Formula, Function, Lookup, unchained

CONSTANTS = {"pi": math.pi, "e": math.e}  # For lookups to fall back on, so that a user's own `e` comes first.
EQUALITY_TOLERANCE = 1e-6
ROUNDING = 1e-12
MAX_RANGE = 1_000_000


class Scope(Struct, frozen=True):
    """A lookup for some candidates. With `chosen`, reductions cover only each candidate's chosen elements."""

    lookup: Lookup
    count: int
    chosen: Mask | None = None

    def __call__(self, name: str, form: Form) -> Any:
        return self.lookup(name, form)


def _fold(combine: np.ufunc, neutral: float) -> Callable[[Array, Mask | None], Array]:
    def fold(values: Array, chosen: Mask | None) -> Array:
        return combine.reduce(values if chosen is None else np.where(chosen, values, neutral), axis=1, keepdims=True)

    return fold


def _sum(values: Array, chosen: Mask | None) -> Array:
    if chosen is not None and np.isfinite(values).all():  # Several times as fast as a fold.
        return (values * chosen).sum(axis=1, keepdims=True)
    return _fold(np.add, 0.0)(values, chosen)


def _mean(values: Array, chosen: Mask | None) -> Array:
    return _sum(values, chosen) / (values.shape[1] if chosen is None else chosen.sum(axis=1, keepdims=True))


def _count(values: Array, chosen: Mask | None) -> Array:
    return _sum(np.abs(np.sign(values)), chosen)


_REDUCTIONS: dict[str, Callable[[Array, Mask | None], Array]] = {
    "sum": _sum, "prod": _fold(np.multiply, 1.0), "mean": _mean, "count": _count,
    "min": _fold(np.minimum, np.inf), "max": _fold(np.maximum, -np.inf),
    "std": lambda values, chosen: np.sqrt(_mean((values - _mean(values, chosen)) ** 2, chosen)),
    "any": lambda values, chosen: np.sign(_count(values, chosen)),
    "all": lambda values, chosen: 1 - np.sign(_sum(1 - np.abs(np.sign(values)), chosen)),
    "cumsum": lambda values, chosen: np.cumsum(values if chosen is None else values * chosen, axis=1),
}  # fmt: skip


def _side_by_side(parts: list[Any]) -> Array:
    matrices = [np.atleast_2d(part) for part in parts]
    rows = max(map(len, matrices))
    return np.hstack([np.broadcast_to(matrix, (rows, matrix.shape[1])) for matrix in matrices])


def _elements(vector: Array, indices: Array) -> Array:
    """An index that is not there gives an undefined value."""
    is_there = (indices % 1 == 0) & (indices >= -vector.shape[1]) & (indices < vector.shape[1])
    found = np.take_along_axis(vector, np.where(is_there, indices, 0).astype(np.int64), axis=1)
    return np.where(is_there, found, np.nan)


class VectorExpression(Expression):
    _known_functions = [*FUNCTIONS, *_REDUCTIONS, "len", "range"]

    def values(self, scope: Scope) -> Floats:
        return self._computed(self._formula, scope)

    def _computed(self, formula: Formula, scope: Scope) -> Floats:
        try:
            with np.errstate(all="ignore"):
                values = np.atleast_2d(formula(scope))
        except ValueError:
            raise self._error("it combines vectors of different lengths") from None
        return values if len(values) == scope.count else np.repeat(values, scope.count, axis=0)

    def _compile(self, node: ast.expr, depth: int) -> Formula:
        def apply(function: Function, *operands: ast.expr) -> Formula:
            formulas = [self._compile(operand, depth + 1) for operand in operands]
            return lambda scope: function(scope, *[np.atleast_2d(formula(scope)) for formula in formulas])

        match node if depth <= MAX_DEPTH else None:
            case ast.List(elts=[_, *_] as parts):
                listed = apply(lambda scope, *values: _side_by_side(list(values)), *parts)
                if any(isinstance(part, ast.Name) for part in ast.walk(node)):
                    return listed
                constant = listed(Scope(lambda name, form: None, 1))
                return lambda scope: constant
            case ast.Compare(
                left=ast.Subscript() as element, ops=[_] as ops, comparators=[ast.Constant(str()) as text]
            ):
                return self._compile(ast.Subscript(ast.Compare(element.value, ops, [text]), element.slice), depth + 1)
            case ast.Subscript(value=vector, slice=ast.Slice(lower=lower, upper=upper, step=step)):
                part = slice(*(bound and self._whole_number(bound) for bound in (lower, upper, step)))
                return apply(lambda scope, values: self._part(values, part), vector)
            case ast.Subscript(value=vector, slice=ast.Constant() | ast.UnaryOp(operand=ast.Constant()) as index):
                place = self._whole_number(index)
                return apply(lambda scope, values: self._part(values, slice(place, place + 1 or None)), vector)
            case ast.Subscript(value=vector, slice=index):
                return apply(lambda scope, values, indices: _elements(values, indices), vector, index)
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_] as operands, keywords=[]):
                return apply(lambda scope, *values: reduce(FUNCTIONS[name][0], values), *operands)
            case ast.Call(func=ast.Name(id="count"), args=[], keywords=[]):
                return apply(lambda scope, one: _sum(one, scope.chosen), ast.Constant(1))
            case ast.Call(func=ast.Name(id=name), args=[vector], keywords=[]) if name in _REDUCTIONS:
                return apply(lambda scope, values: _REDUCTIONS[name](values, scope.chosen), vector)
            case ast.Call(func=ast.Name(id="len"), args=[vector], keywords=[]):
                return apply(lambda scope, values: _sum(np.ones((1, values.shape[1])), scope.chosen), vector)
            case ast.Call(func=ast.Name(id="range"), args=[_] | [_, _] as bounds, keywords=[]):
                return self._range(range(*map(self._whole_number, bounds)))
            case ast.Call(args=[ast.GeneratorExp() | ast.ListComp()]):
                raise self._error("there are no loops. Use whole vectors, as in sum((v[1:] - v[:-1])**2)")
            case ast.Call(func=ast.Name(id=name)) if name in self._known_functions and name not in FUNCTIONS:
                raise self._error(f"{name} takes one vector. Join several as [a, b]")
        return super()._compile(node, depth)

    def _whole_number(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
                return -number
        raise self._error("the bounds of a slice or a range, and a fixed index, must be whole numbers")

    def _part(self, values: Array, part: slice) -> Array:
        if part.step == 0 or not values[:, part].size:
            raise self._error(f"an index is outside 0 to {values.shape[1] - 1}, or a slice is empty")
        return values[:, part]

    def _range(self, numbers: range) -> Formula:
        if not -MAX_RANGE <= numbers.start < numbers.stop <= MAX_RANGE:
            raise self._error(f"a range must rise, and stay within {MAX_RANGE:,}")
        values = np.array([numbers], float)
        return lambda scope: values


class Constraint(VectorExpression):
    """A condition that also says how far it is from holding. On a vector, it must hold for every element."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        is_reduced = isinstance(self._tree, ast.Call) and getattr(self._tree.func, "id", "") in ("any", "all")
        if not (self.is_condition or is_reduced):
            raise UsageError(f"{quoted(text)} is not a constraint: compare something, as in 'x+y>=2'")
        self._margins: list[Formula] = []
        self._residuals: list[Formula] = []
        self._split(self._tree)

    @property
    def has_equality(self) -> bool:
        return bool(self._residuals)

    def margins(self, scope: Scope) -> Floats:
        """Columns that are all at most zero where the constraint holds."""
        return np.hstack([self._computed(margin, scope) for margin in self._margins])

    def residuals(self, scope: Scope) -> Floats:
        """The differences between the sides of its equalities."""
        return np.hstack([self._computed(residual, scope) for residual in self._residuals])

    def left_side(self, scope: Scope) -> float | None:
        """For the first candidate, where this is one comparison of two numbers."""
        match self._tree:
            case ast.Compare(left=left, ops=[_]) as comparison if _is_measurable(comparison):
                [value, *more] = self._computed(self._compile(left, 0), scope)[0].tolist()
                return value if math.isfinite(value) and not more else None
        return None

    def _split(self, node: ast.expr) -> None:
        match node:
            case ast.BoolOp(op=ast.And(), values=parts):
                for part in parts:
                    self._split(part)
            case ast.Compare(ops=[_, _, *_]):
                self._split(unchained(node))
            case ast.Compare(left=left, ops=[relation], comparators=[right]) if _is_measurable(node):
                first, second = self._compile(left, 0), self._compile(right, 0)
                if isinstance(relation, ast.Lt | ast.LtE | ast.Eq):
                    self._margins.append(_margin(first, second, relation))
                if isinstance(relation, ast.Gt | ast.GtE | ast.Eq):
                    self._margins.append(_margin(second, first, relation))
                if isinstance(relation, ast.Eq):
                    self._residuals.append(lambda scope: first(scope) - second(scope))
            case _:
                truth = self._compile(node, 0)
                self._margins.append(lambda scope: 1 - truth(scope))


def _is_measurable(comparison: ast.Compare) -> bool:
    sides = (comparison.left, *comparison.comparators)
    has_text = any(isinstance(side, ast.Constant) and isinstance(side.value, str) for side in sides)
    return not has_text and not isinstance(comparison.ops[0], ast.NotEq | ast.In | ast.NotIn)


def _margin(smaller: Formula, larger: Formula, relation: ast.cmpop) -> Formula:
    def margin(scope: Any) -> Any:
        low, high = smaller(scope), larger(scope)
        rounding = ROUNDING * np.nan_to_num(np.maximum(np.abs(low), np.abs(high)), posinf=0) + 1e-300
        if isinstance(relation, ast.Eq):
            return low - high - rounding - EQUALITY_TOLERANCE
        if isinstance(relation, ast.Lt | ast.Gt):
            return low - high + rounding
        return low - high - (0 if scope.chosen is None else rounding)  # Items of 0.1 and 0.2 fit in 0.3.

    return margin
