"""Conditions on settings, such as ``inference_steps <= steps``. They are interpreted here, never run as Python."""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise, permutations
from typing import Any

from recommenders.errors import InputError

MAX_LENGTH = 200
ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
}
ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
WORDS = {"true": True, "false": False, "null": None, "none": None}
ALLOWED = (
    *(ast.Compare, ast.Eq, ast.NotEq, *ORDERS, ast.BoolOp, ast.And, ast.Or),
    *(ast.BinOp, *ARITHMETIC, ast.UnaryOp, ast.USub, ast.Name, ast.Load, ast.Constant),
)
GRAMMAR = "Compare settings, numbers and 'quoted text' with < <= == != >= >, using + - * / %, and, or."


class Expression:
    def __init__(self, text: str, spell: Callable[[str], str] = str) -> None:
        """``spell`` turns a setting's name as it was typed into the model's own."""
        if len(text) > MAX_LENGTH:
            raise InputError(f"A condition can have {MAX_LENGTH} characters, and this has {len(text):,}.")
        try:
            self._tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError):
            raise InputError(f"'{text}' is not a condition. {GRAMMAR}") from None
        nodes = list(ast.walk(self._tree))
        if not (_is_condition(self._tree) and all(isinstance(node, ALLOWED) for node in nodes)):
            raise InputError(f"'{text}' is not a condition. {GRAMMAR}")
        self.settings: set[str] = set()
        for node in nodes:
            if isinstance(node, ast.Name) and node.id.casefold() not in WORDS:
                node.id = spell(node.id)
                self.settings.add(node.id)
        self.text = ast.unparse(self._tree)

    @property
    def choices(self) -> Iterator[tuple[str, str]]:
        """Each setting that is compared with quoted text, and that text."""
        for node in ast.walk(self._tree):
            sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
            for neighbours in pairwise(sides):
                for pair in permutations(neighbours):
                    match pair:
                        case ast.Name(id=name), ast.Constant(value=str(choice)) if name in self.settings:
                            yield name, choice

    def holds(self, config: Mapping[str, object]) -> bool:
        try:
            return bool(_value(self._tree, config))
        except (TypeError, ArithmeticError) as error:
            given = ", ".join(f"{name}={config[name]}" for name in sorted(self.settings))
            raise InputError(f"'{self.text}' cannot be worked out for {given}: {error}.") from None


def _is_condition(node: ast.expr) -> bool:
    return all(map(_is_condition, node.values)) if isinstance(node, ast.BoolOp) else isinstance(node, ast.Compare)


def _value(node: ast.expr, config: Mapping[str, object]) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return config[name] if name in config else WORDS[name.casefold()]
        case ast.BoolOp(op=join, values=parts):
            return (all if isinstance(join, ast.And) else any)(_value(part, config) for part in parts)
        case ast.Compare(left=first, ops=relations, comparators=rest):
            values = [_value(part, config) for part in (first, *rest)]
            return all(map(_compare, relations, values, values[1:]))
        case ast.UnaryOp(operand=operand):
            return _calculate(ast.Sub(), 0, _value(operand, config))
        case _:
            assert isinstance(node, ast.BinOp)
            return _calculate(node.op, _value(node.left, config), _value(node.right, config))


def _calculate(operation: Any, left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        raise TypeError("arithmetic needs numbers")
    return ARITHMETIC[type(operation)](left, right)


def _compare(relation: Any, left: Any, right: Any) -> bool:
    if isinstance(relation, ast.Eq | ast.NotEq):
        return bool(left == right) == isinstance(relation, ast.Eq)
    # An unset value leaves the choice to the model, so no bound rules it out.
    return left is None or right is None or bool(ORDERS[type(relation)](left, right))
