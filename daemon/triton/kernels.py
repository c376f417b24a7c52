"""The kernels that a file defines: the user's own, or one that torch.compile wrote."""

import ast
import functools
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import values
from loader import FUNCTIONS, Loader, Scope, Text, Unknown, is_jit, last_name, parse_text, read_text
from protocol import Refusal


@dataclass(eq=False)
class Definition:
    text: Text
    node: ast.FunctionDef
    owners: list[ast.AST]  # the functions and classes that enclose it
    # In Inductor's output code: the string that holds it, and the file that Inductor ran it from.
    string: str | None = None
    kernel_file: str | None = None
    place: str = ""  # identifies it in the file, before and after an edit

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(argument.arg for argument in self.node.args.args)

    def scope(self, loader: Loader) -> Scope:
        return functools.reduce(Scope.enter, self.owners, loader.open(self.text))

    def load(self, loader: Loader) -> tuple[Any, Scope]:
        """Returns the JIT function and its scope."""
        scope, where = self.scope(loader), f"{self.text.filename}:{self.node.lineno}"
        try:
            return scope.define(self.node), scope
        except Unknown as unknown:
            raise Refusal(
                "incompatible",
                f"{where}: the def of {self.name} cannot be read without running the program, "
                f"since {unknown}; use plain constants in its decorator and its parameters",
            ) from None
        except Exception as error:
            raise Refusal("compile_error", f"{where}: {type(error).__name__}: {error}") from None

    def as_run(self) -> "Definition":
        """This definition with the line numbers that Triton has seen."""
        if self.string is None:
            return self
        found = definitions_in(parse_text(self.text.filename, self.string))
        return next(one for one in found if one.name == self.name)

    def comment_lines(self) -> range:
        """The lines of the decorators, and of the comments and blank lines above them."""
        first = self.node.decorator_list[0].lineno
        while first > 1 and self.text.lines[first - 2].lstrip()[:1] in ("#", ""):
            first -= 1
        return range(first, self.node.lineno)

    def inductor_keywords(self) -> dict[str | None, ast.expr]:
        """The arguments of Inductor's decorator, if it has one."""
        for call in self.node.decorator_list:
            keywords = {word.arg: word.value for word in getattr(call, "keywords", [])}
            if isinstance(keywords.get("triton_meta"), ast.Dict):
                return keywords
        return {}

    def inductor_meta(self) -> dict[str, Any] | None:
        """The signature, constants and configs that Inductor compiles it with."""
        meta = self.inductor_keywords().get("triton_meta")
        if not isinstance(meta, ast.Dict):
            return None
        nodes = {getattr(k, "value", None): v for k, v in zip(meta.keys, meta.values, strict=True)}
        try:
            return {
                key: values.evaluate(nodes[key]) for key in ["signature", "constants", "configs"]
            }
        except (KeyError, ValueError, TypeError):
            return None

    @property
    def is_inductors_copy(self) -> bool:
        """Whether this is Inductor's copy of a kernel that the user wrote."""
        return "custom_kernel" in self.inductor_keywords()


def definitions_in(text: Text) -> Iterator[Definition]:
    def visit(node: ast.AST, owners: list[ast.AST]) -> Iterator[Definition]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef) and is_jit(child):
                yield Definition(text, child, owners)
            elif isinstance(child, FUNCTIONS):
                yield from visit(child, [*owners, child])
            elif isinstance(child, ast.Call) and last_name(child) == "triton":
                yield from embedded_definitions(text, child)
            elif not isinstance(child, ast.expr):
                yield from visit(child, owners)

    return visit(text.tree, [])


def embedded_definitions(text: Text, call: ast.Call) -> Iterator[Definition]:
    """The definitions in the string of async_compile.triton(NAME, STRING)."""
    if len(call.args) < 2 or not isinstance(string := getattr(call.args[1], "value", None), str):
        return
    first, kernel_file = call.lineno - 1, None
    while first and text.lines[first - 1].startswith("#") and not kernel_file:
        first -= 1
        if match := re.match(r"# kernel path: (.*\S)", text.lines[first]):
            kernel_file = match[1]
    inner = parse_text(text.filename, "\n" * (call.args[1].lineno - 1) + string)
    for definition in definitions_in(inner):
        definition.string, definition.kernel_file = string, kernel_file
        yield definition


@functools.cache
def read_definitions(path: str) -> list[Definition]:
    found, seen = list(definitions_in(read_text(path))), Counter[str]()
    for one in found:
        name = ".".join([*(getattr(owner, "name", "") for owner in one.owners), one.name])
        one.place = f"{os.path.realpath(path)}:{name}#{seen[name]}"
        seen[name] += 1
    return found


@functools.cache
def named_expressions(tree: ast.AST) -> dict[str, list[ast.expr]]:
    """What the code passes by keyword, holds under a key or assigns, by each name."""
    found: dict[str, list[ast.expr]] = {}
    for node in ast.walk(tree):
        pairs: list[tuple[Any, ast.expr]] = []
        if isinstance(node, ast.keyword):
            pairs = [(node.arg, node.value)]
        elif isinstance(node, ast.Dict):
            pairs = [
                (getattr(k, "value", 0), v) for k, v in zip(node.keys, node.values, strict=True)
            ]
        elif isinstance(node, ast.Assign):
            pairs = [(getattr(target, "id", None), node.value) for target in node.targets]
        for name, value in pairs:
            if isinstance(name, str):
                found.setdefault(name, []).append(value)
    return found


def passed_expressions(definition: Definition, name: str) -> list[ast.expr]:
    """What the kernel's launches and its tuners give the parameter or option."""
    found = []
    for call in launches_of(definition):
        found += [word.value for word in call.keywords if word.arg == name]
        if name in definition.parameters:
            found += call.args[definition.parameters.index(name) :][:1]
    for variable in [node.id for node in found if isinstance(node, ast.Name)]:
        found += named_expressions(definition.text.tree).get(variable, [])
    for decorator in definition.node.decorator_list:
        found += named_expressions(decorator).get(name, [])
    return found


def launch_expressions(definition: Definition, name: str) -> list[ast.expr]:
    """The passed expressions, and any others that the file gives that name."""
    others = named_expressions(definition.text.tree).get(name, [])
    return passed_expressions(definition, name) + others


@functools.cache
def launches_of(definition: Definition) -> list[ast.Call]:
    calls = (node for node in ast.walk(definition.text.tree) if isinstance(node, ast.Call))
    return [
        call
        for call in calls
        if isinstance(call.func, ast.Subscript | ast.Attribute)
        and last_name(call.func.value) == definition.name
    ]
