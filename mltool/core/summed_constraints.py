"""Constraints on chosen rows, restated as comparisons of sums and counts, which a linear solver can take."""

import ast

from mltool.core.constraints import Constraint
from mltool.core.expressions import Formula, unchained

_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}


class _Violation(ast.expr):
    """A node for how far each row is from meeting a condition. Unlike `not`, it has a constraint's tolerances."""

    _fields = ("condition",)

    def __init__(self, condition: ast.expr) -> None:
        self.condition = condition


class SummedConstraint(Constraint):
    """A constraint that allows the same selections, with `all`, `any` and limits on `mean`, `min` and `max` as sums."""

    def _condition(self) -> ast.expr:
        return _as_sums(self._tree)

    def _compile(self, node: ast.expr, depth: int) -> Formula:
        return self._violation(node.condition) if isinstance(node, _Violation) else super()._compile(node, depth)


def _as_sums(node: ast.expr) -> ast.expr:
    match node:
        case ast.BoolOp(op=ast.And(), values=parts):
            return ast.BoolOp(ast.And(), list(map(_as_sums, parts)))
        case ast.Compare(ops=[_, _, *_]):
            return _as_sums(unchained(node))
        case ast.Call(func=ast.Name(id="all"), args=[condition]):
            return _at_most(_count_breaking(condition), ast.Constant(0))
        case ast.Call(func=ast.Name(id="any"), args=[condition]):
            return _at_most(ast.Constant(1), _call("count", condition))
        case ast.Compare(left=left, ops=[relation], comparators=[right]) if type(relation) in _MIRRORED:
            mirrored = _MIRRORED[type(relation)]()
            return _limit_as_sums(left, relation, right) or _limit_as_sums(right, mirrored, left) or node
    return node


def _limit_as_sums(side: ast.expr, relation: ast.cmpop, limit: ast.expr) -> ast.expr | None:
    """An inequality as sums, if this side is a mean, a minimum or a maximum."""
    match side:
        case ast.Call(func=ast.Name(id="mean"), args=[values]):
            total = ast.Compare(_call("sum", values), [relation], [ast.BinOp(limit, ast.Mult(), _call("count"))])
            return ast.BoolOp(ast.And(), [total, _at_most(ast.Constant(1), _call("count"))])
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=[values]):
            breaking = _count_breaking(ast.Compare(values, [relation], [limit]))
            is_for_every_row = (name == "max") == isinstance(relation, ast.Lt | ast.LtE)
            all_but_one = ast.BinOp(_call("count"), ast.Sub(), ast.Constant(1))
            return _at_most(breaking, ast.Constant(0) if is_for_every_row else all_but_one)
    return None


def _count_breaking(condition: ast.expr) -> ast.expr:
    return _call("count", _Violation(condition))


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(arguments), [])


def _at_most(smaller: ast.expr, larger: ast.expr) -> ast.expr:
    return ast.Compare(smaller, [ast.LtE()], [larger])
