"""The values of constexprs, read from text without running it."""

import ast
import math
from dataclasses import dataclass
from typing import Any

import triton.language as tl


@dataclass(frozen=True)
class Function:
    """Stands for a JIT function that is passed as a constexpr. Triton hashes its cache_key."""

    cache_key: str
    name: str | None = None


def evaluate(node: ast.expr) -> Any:
    """Takes literals, and what repr() makes of Triton's own values. Raises ValueError."""
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id="inf" | "nan" as name):
            return getattr(math, name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            if isinstance(number := evaluate(operand), int | float):
                return -number
        case ast.Tuple(elts=items):
            return tuple(map(evaluate, items))
        case ast.List(elts=items):
            return list(map(evaluate, items))
        case ast.Dict(keys=keys, values=items):
            pairs = zip(keys, items, strict=True)
            return {key and evaluate(key): evaluate(item) for key, item in pairs}
        case ast.Subscript(value=ast.Name(id="constexpr"), slice=inner):
            return tl.constexpr(evaluate(inner))
        case ast.Attribute(value=owner, attr=name):
            is_language = ast.unparse(owner) in ("tl", "triton.language")
            if is_language and isinstance(getattr(tl, name, None), tl.dtype):
                return getattr(tl, name)
    raise ValueError("not a literal")


def parse(text: str) -> Any:
    try:
        return evaluate(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError("not a literal") from None


def parse_setting(text: str) -> Any:
    """The VALUE of --set NAME=VALUE. A word that is no literal is a string."""
    words = {"true": True, "false": False, "none": None}
    try:
        return words[text.lower()] if text.lower() in words else parse(text)
    except ValueError:
        return text


def unwrap(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def same(one: Any, other: Any) -> bool:
    """Compares by repr(), since 1, 1.0 and True compile differently."""
    return repr(unwrap(one)) == repr(unwrap(other))


def show(value: Any) -> str:
    value = unwrap(value)
    return (value.name or "a function") if isinstance(value, Function) else repr(value)
