"""What a formula's syntax tree says of its shape: whether it is linear, and whether it may jump."""

import ast
from collections.abc import Callable
from typing import TypeAlias

NodeTest: TypeAlias = Callable[[ast.AST], bool]

_LINEAR_REDUCTIONS = ("sum", "mean", "cumsum")
_JUMPING_FUNCTIONS = ("count", "any", "all", "sign", "floor", "ceil", "round", "gap")


def is_linear(node: ast.expr, is_variable: NodeTest) -> bool:
    """Whether an expression is a constant plus multiples of the nodes that are variables."""

    def is_constant(part: ast.AST) -> bool:
        return not _uses(part, is_variable)

    if is_constant(node) or is_variable(node):
        return True
    match node:
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
            parts = [operand]
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
            parts = [left, right]
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div(), right=right) if is_constant(right):
            parts = [left]
        case ast.BinOp(left=left, op=ast.Mult(), right=right) if is_constant(left):
            parts = [right]
        case ast.Subscript(value=vector, slice=index) if is_constant(index):
            parts = [vector]
        case ast.List(elts=elements):
            parts = elements
        case ast.Call(func=ast.Name(id=name), args=arguments) if name in _LINEAR_REDUCTIONS:
            parts = arguments
        case _:
            return False
    return all(is_linear(part, is_variable) for part in parts)


def may_jump(node: ast.AST, is_variable: NodeTest) -> bool:
    """Whether an expression tests or rounds a variable, so that it need not be continuous in it."""
    match node:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.BinOp(op=ast.FloorDiv() | ast.Mod()):
            return _uses(node, is_variable)
        case ast.Call(func=ast.Name(id=name)) if name in _JUMPING_FUNCTIONS:
            return _uses(node, is_variable)
        case ast.IfExp(test=condition) if _uses(condition, is_variable):
            return True
    return any(may_jump(part, is_variable) for part in ast.iter_child_nodes(node))


def _uses(node: ast.AST, is_variable: NodeTest) -> bool:
    """Whether an expression's value depends on a variable. A vector's length does not."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return name != "len" and any(_uses(argument, is_variable) for argument in arguments)
    return is_variable(node) or any(_uses(part, is_variable) for part in ast.iter_child_nodes(node))
