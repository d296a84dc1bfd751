"""Constraints for optimisation: conditions that also say by how much they are violated, which guides a search."""

import ast
import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from mltool.core.arrays import Floats
from mltool.core.errors import UsageError, quoted
from mltool.core.expressions import Formula, unchained
from mltool.core.vector_expressions import Scope, VectorExpression, is_additive_tree

EQUALITY_TOLERANCE = 1e-6
ROUNDING = 1e-12  # Relative to the larger side.


class Comparison(NamedTuple):
    """One comparison of numbers in a constraint, as `excess <= 0`, `excess < 0` or `excess == 0`."""

    excess: Callable[[Scope], Floats]
    is_equality: bool
    is_strict: bool


class Constraint(VectorExpression):
    """A condition in the vector expression language. On a vector, it must hold for every element."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        if not (self.is_condition or _is_boolean(self._tree)):
            raise UsageError(f"{quoted(text)} is not a constraint: compare something, as in 'x+y>=2'")
        self._margins: list[Formula] = []
        self._sides: list[ast.expr] = []
        condition = self._condition()
        self._split(condition)
        self._parts = list(_conjuncts(condition))
        self.comparisons = [self._comparison_of(part) for part in self._parts if _is_numeric_comparison(part)]
        self.compares_only_numbers = len(self.comparisons) == len(self._parts)

    def equalities(self, *, in_alternatives: bool) -> list[Callable[[Scope], Floats]]:
        """For each equality, a function that gives the difference between its sides.

        One that is `in_alternatives`, as in `x == 0 or x >= 5`, gives zero where another alternative is nearer.
        """
        differences = [comparison.excess for comparison in self.comparisons if comparison.is_equality]
        for part in self._parts if in_alternatives else []:
            options = part.values if isinstance(part, ast.BoolOp) else []
            for option in options:
                if _is_numeric_comparison(option) and isinstance(option.ops[0], ast.Eq):
                    differences.append(self._difference_where_nearest(option, options))
        return differences

    def is_linear_in(self, is_variable: Callable[[str], bool]) -> bool:
        return self.compares_only_numbers and super().is_linear_in(is_variable)

    @property
    def is_additive(self) -> bool:
        """Whether each chosen element changes its margins by an amount of its own."""
        return all(map(is_additive_tree, self._sides))

    def margins(self, scope: Scope) -> Floats:
        """The constraint in the standard form g(x) <= 0: a row for each candidate, and a column for each g."""
        return np.hstack([self._computed(margin, scope) for margin in self._margins])

    def left_side(self, scope: Scope) -> float | None:
        """The first candidate's value of the left side, or None unless this is one comparison of two numbers."""
        match self._tree:
            case ast.Compare(left=left, ops=[_]) as comparison if _has_margin(comparison):
                [value, *more] = self._computed(self._compile(left, 0), scope)[0].tolist()
                return value if math.isfinite(value) and not more else None
        return None

    def _condition(self) -> ast.expr:
        """The tree that the margins and comparisons come from, which a subclass may restate."""
        return self._tree

    def _terms(self) -> list[ast.expr]:
        sides = ([part.left, *part.comparators] if _is_numeric_comparison(part) else [part] for part in self._parts)
        return [side for pair in sides for side in pair]

    def _comparison_of(self, node: ast.Compare) -> Comparison:
        [relation] = node.ops
        sides = [self._compile(side, 0) for side in (node.left, *node.comparators)]
        smaller, larger = reversed(sides) if isinstance(relation, ast.Gt | ast.GtE) else sides
        return Comparison(
            partial(self._computed, lambda scope: _difference(smaller(scope), larger(scope))),
            is_equality=isinstance(relation, ast.Eq),
            is_strict=isinstance(relation, ast.Lt | ast.Gt),
        )

    def _difference_where_nearest(self, equality: ast.Compare, options: list[ast.expr]) -> Callable[[Scope], Floats]:
        difference = self._comparison_of(equality).excess
        others = [self._violation(option) for option in options if option is not equality]

        def where_nearest(scope: Any) -> Floats:
            own = difference(scope)
            return np.where(reduce(np.fmin, [violation(scope) for violation in others]) < np.abs(own), 0, own)

        return partial(self._computed, where_nearest)

    def _split(self, node: ast.expr) -> None:
        """Add the margins of each part of a conjunction."""
        match node:
            case ast.BoolOp(op=ast.And(), values=parts):
                for part in parts:
                    self._split(part)
            case ast.Compare(ops=[_, _, *_]):
                self._split(unchained(node))
            case ast.Compare(left=left, ops=[relation], comparators=[right]) if _has_margin(node):
                first = self._compile(left, 0)
                second = self._compile(right, 0)
                self._sides += [left, right]
                self._margins += _margins_between(first, second, relation)
            case _:
                self._sides.append(node)
                self._margins.append(self._violation(node))

    def _violation(self, node: ast.expr) -> Formula:
        """A formula that is zero where a condition holds, and larger the further it is from holding."""
        match node:
            case ast.BoolOp(op=connective, values=parts):
                violations = list(map(self._violation, parts))
                combine = _violation_of_either if isinstance(connective, ast.Or) else np.add
                return lambda scope: reduce(combine, [violation(scope) for violation in violations])
            case ast.Compare(ops=[_, _, *_]):
                return self._violation(unchained(node))
            case ast.Compare(left=left, ops=[relation], comparators=[right]) if _has_margin(node):
                margins = _margins_between(self._compile(left, 0), self._compile(right, 0), relation)
                return lambda scope: sum(np.maximum(margin(scope), 0) for margin in margins)
            case ast.Call(func=ast.Name(id="all"), args=[condition]):
                return _summed(self._violation(condition))
        truth = self._compile(node, 0)
        return lambda scope: 1 - np.abs(np.sign(truth(scope)))


def _difference(left: Floats, right: Floats) -> Floats:
    """Zero where the two differ only in their last bits, as 7 and 0.07 * 100 do."""
    return np.where(np.abs(left - right) < 2 * np.spacing(np.abs(left)), 0, left - right)


def _conjuncts(node: ast.expr) -> Iterator[ast.expr]:
    """The conditions that must all hold, for every element, if this one is to."""
    match node:
        case ast.BoolOp(op=ast.And(), values=parts):
            for part in parts:
                yield from _conjuncts(part)
        case ast.Compare(ops=[_, _, *_]):
            yield from _conjuncts(unchained(node))
        case ast.Call(func=ast.Name(id="all"), args=[condition]):
            yield from _conjuncts(condition)
        case _:
            yield node


def _is_numeric_comparison(node: ast.expr) -> TypeGuard[ast.Compare]:
    return isinstance(node, ast.Compare) and len(node.ops) == 1 and _has_margin(node)


def _is_boolean(node: ast.expr) -> bool:
    match node:
        case ast.Compare() | ast.UnaryOp(op=ast.Not()) | ast.Call(func=ast.Name(id="any" | "all")):
            return True
    return isinstance(node, ast.BoolOp) and all(map(_is_boolean, node.values))


def _has_margin(comparison: ast.Compare) -> bool:
    """Whether the difference between the sides says how far the comparison is from holding."""
    sides = (comparison.left, *comparison.comparators)
    has_text = any(isinstance(side, ast.Constant) and isinstance(side.value, str) for side in sides)
    return not has_text and not isinstance(comparison.ops[0], ast.NotEq | ast.In | ast.NotIn)


def _violation_of_either(violation: Floats, other: Floats) -> Floats:
    """Zero if one is. Unlike their minimum it falls with both, so a hopeless side cannot hide the other."""
    return 1 / (np.fmax(1 / violation, 0) + np.fmax(1 / other, 0))


def _summed(formula: Formula) -> Formula:
    def total(scope: Any) -> Floats:
        values = np.atleast_2d(formula(scope))
        return (values if scope.chosen is None else np.where(scope.chosen, values, 0)).sum(axis=1, keepdims=True)

    return total


def _margins_between(left: Formula, right: Formula, relation: ast.cmpop) -> list[Formula]:
    below = [_margin(left, right, relation)] * isinstance(relation, ast.Lt | ast.LtE | ast.Eq)
    return below + [_margin(right, left, relation)] * isinstance(relation, ast.Gt | ast.GtE | ast.Eq)


def _margin(smaller: Formula, larger: Formula, relation: ast.cmpop) -> Formula:
    def margin(scope: Any) -> Any:
        low = smaller(scope)
        high = larger(scope)
        size = np.nan_to_num(np.maximum(np.abs(low), np.abs(high)), posinf=0)
        rounding = ROUNDING * size + 1e-300
        if isinstance(relation, ast.Eq):
            return low - high - rounding - EQUALITY_TOLERANCE
        if isinstance(relation, ast.Lt | ast.Gt):
            return low - high + rounding
        slack = scope.slack * size if scope.chosen is None else rounding  # Items of 0.1 and 0.2 fit in 0.3.
        return low - high - slack

    return margin
