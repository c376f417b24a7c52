"""Carries a loaded variant's specialization over to the kernel as the file now defines it."""

import ast
import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

from triton.runtime.jit import JITCallable

import values
from kernels import Definition, launch_expressions
from loader import Scope, bound_names
from protocol import Refusal
from records import Record
from recover import Reading, types_of
from toolchain import Specialization


def refuse(message: str) -> Refusal:
    return Refusal("incompatible", message)


def slots(type: Any) -> int:
    """How many parameters of the cubin an argument makes."""
    if isinstance(type, tuple):
        return sum(map(slots, type))
    if match := re.match(r"tensordesc<\w+\[(.*?)\]", type):
        return 1 + 2 * len(match[1].split(","))
    return int(type != "constexpr")


def runtime_names(specialization: Specialization) -> list[str]:
    """The name of each of the cubin's parameters, without the two for scratch memory."""
    return [
        name
        for index, name in enumerate(specialization.names)
        if (index,) not in specialization.constants
        for _ in range(slots(specialization.signature.get(name, "constexpr")))
    ]


def runtime_parameters(specialization: Specialization) -> list[dict[str, str]]:
    """The name of each of the cubin's parameters, and its element type in the daemon's spelling."""
    parameters: list[dict[str, str]] = []
    for name in runtime_names(specialization):
        match = re.match(
            r"(?:\*|tensordesc<)(fp|bf|i|u)(\d+)\b", str(specialization.signature[name])
        )
        kind = match and {"fp": "f", "i": "s"}.get(match[1], match[1])
        parameters.append({"name": name, "element": f"{kind}{match[2]}" if match else ""})
    return parameters


def split_arguments(text: str) -> list[str]:
    parts, depth = [""], 0
    for letter in text:
        depth += (letter == "(") - (letter == ")")
        if letter == "," and not depth:
            parts.append("")
        else:
            parts[-1] += letter
    return [part.strip() for part in parts] if text.strip() else []


def as_stated(definition: Definition, record: Record, settings: dict[str, Any]) -> Reading:
    """Builds a reading from --set, for a variant whose hash no candidate has matched.

    The user must state all that the IR does not show.
    """
    names = definition.parameters
    arguments = {argument.name: argument for argument in record.arguments}
    if len(arguments) < len(record.arguments) or not arguments.keys() <= set(names):
        raise refuse(
            "nothing shows what it was compiled for, and its arguments are not the file's plain "
            "ones; put the file back as it was, and start cudaliv watch before you edit"
        )
    stated, missing = Specialization(names, {}, {}, {}), []
    for index, name in enumerate(names):
        if name not in arguments:
            stated.signature[name], stated.constants[index,] = "constexpr", settings.get(name)
            missing += [] if name in settings else [f"--set {name}=VALUE"]
            continue
        types = types_of(arguments[name])
        stated.signature[name] = settings.get(name) if settings.get(name) in types else types[0]
        if len(types) > 1 and types[0].startswith("*") and settings.get(name) not in types:
            missing.append(f"--set '{name}={types[0]}' (or {types[1]})")
        if arguments[name].is_divisible:
            stated.attributes[index,] = [["tt.divisibility", 16]]
    if missing:
        raise refuse(
            "Triton's cache does not record its constants, and neither the file nor the process "
            f"shows which they were; give {' '.join(missing)}"
        )
    return Reading(record, stated, "")


@dataclass
class Binding:
    definition: Definition
    function: Any
    scope: Scope
    reading: Reading
    settings: dict[str, Any]
    args: list[str] | None  # --args
    new: Specialization = field(init=False)
    resized: list[str] = field(default_factory=list)  # integers that have other values now

    def __post_init__(self) -> None:
        self.old = self.reading.specialization
        self.new = Specialization(tuple(self.function.arg_names), {}, {}, {})
        for parameter in self.function.params:
            self.bind(parameter)
        self.check_arguments()

    def old_index(self, parameter: Any) -> int | None:
        """The parameter's index in the old kernel, by name, or by position if it was renamed.

        An argument can be renamed in place, since launches pass arguments by position.
        """
        old, index = self.old.names, parameter.num
        if parameter.name in old:
            return old.index(parameter.name)
        if parameter.is_constexpr or self.args is not None or len(old) != len(self.new.names):
            return None
        is_argument = values.unwrap(self.old.constants.get((index,))) in (None, 1)
        return index if is_argument and old[index] not in self.new.names else None

    def bind(self, parameter: Any) -> None:
        name, here, index = parameter.name, (parameter.num,), self.old_index(parameter)
        was_constant = (index,) in self.old.constants
        if name in self.settings and (parameter.is_constexpr or was_constant):
            before = self.old.constants.get((index,)) if index is not None else None
            value = self.settings[name]
            is_integer = type(values.unwrap(before)) is int
            if was_constant and is_integer and not values.same(before, value):
                self.resized.append(f"{name} is {values.show(value)}, not {values.show(before)}")
            self.set_constant(parameter, self.as_function(name, value, before))
        elif name in self.settings and self.reading.function_key:
            raise Refusal(
                "invalid_params",
                f"--set cannot change {name}, which each launch passes; use --args for that",
            )
        elif index is not None and (was_constant or not parameter.is_constexpr):
            self.carry(parameter, index)
        elif not parameter.is_constexpr:
            self.new.signature[name] = parameter.annotation_type
            if not parameter.annotation_type:
                raise refuse(
                    f"the program does not pass {name}; annotate its type, as in {name}: tl.int32, "
                    "and give the new arguments with --args"
                )
        elif parameter.has_default and not launch_expressions(self.definition, name):
            self.new.signature[name], self.new.constants[here] = "constexpr", parameter.default
        else:
            raise refuse(f"the program has no value for {name}; give --set {name}=VALUE")

    def set_constant(self, parameter: Any, value: Any) -> None:
        self.new.signature[parameter.name] = "constexpr"
        self.new.constants[parameter.num,] = value

    def carry(self, parameter: Any, index: int) -> None:
        type = self.old.signature.get(self.old.names[index], "constexpr")
        if self.reading.is_annotated and isinstance(type, str) and type != "constexpr":
            type = parameter.annotation_type or type
        self.new.signature[parameter.name] = type
        for path, value in self.old.constants.items():
            if path[0] == index:
                self.new.constants[(parameter.num, *path[1:])] = self.find_function(
                    parameter, value
                )
        for path, attribute in self.old.attributes.items():
            if path[0] == index:
                self.new.attributes[(parameter.num, *path[1:])] = attribute

    def jit_function(self, name: str) -> Any:
        with contextlib.suppress(Exception, Refusal):
            value = self.scope.evaluate(ast.parse(name, mode="eval").body)
            return value if isinstance(value, JITCallable) else None

    def as_function(self, name: str, value: Any, before: Any) -> Any:
        """A word names a JIT function, unless the parameter has been a string."""
        is_word = isinstance(value, str) and re.fullmatch(r"[\w.]+", value)
        calls = (node for node in ast.walk(self.definition.node) if isinstance(node, ast.Call))
        is_called = any(getattr(call.func, "id", None) == name for call in calls)
        if is_word and (is_called or isinstance(before, values.Function)):
            return self.jit_function(value) or value
        return value

    def find_function(self, parameter: Any, value: Any) -> Any:
        if not isinstance(value, values.Function):
            return value
        name = value.name or name_of_function(self.scope, value.cache_key)
        if function := name and self.jit_function(name):
            return function
        raise refuse(
            f"{parameter.name} is a function that the file does not have as it was; "
            f"give --set {parameter.name}=NAME"
        )

    def check_arguments(self) -> None:
        old, new = runtime_names(self.old), runtime_names(self.new)
        if self.args is None:
            moved = any(a != b and (a in new or b in old) for a, b in zip(old, new, strict=False))
            if moved or len(old) != len(new):
                raise refuse(
                    f"it takes ({', '.join(new)}), and the program passes ({', '.join(old)}); "
                    "keep those, or give the new arguments with --args"
                )
            return
        if len(self.args) != len(new):
            raise Refusal(
                "invalid_params",
                f"--args has {len(self.args)} values; give one for each of ({', '.join(new)})",
            )
        # An argument's attributes do not hold for another value that is passed in its place.
        for name, given in zip(new, self.args, strict=True):
            if given != name and (name not in old or given != f"arg{old.index(name)}"):
                index = self.new.names.index(name)
                self.new.attributes = {
                    p: a for p, a in self.new.attributes.items() if p[0] != index
                }

    def resolve(self, expression: str) -> str:
        """Puts argN in place of each argument's name, and its value in place of a constant's."""
        words: dict[str, str] = {}
        for side in self.old, self.new:
            constants = {side.names[p[0]]: v for p, v in side.constants.items() if len(p) == 1}
            numbers = {name: values.unwrap(value) for name, value in constants.items()}
            words |= {name: f"({n:d})" for name, n in numbers.items() if isinstance(n, int)}
        old, new = runtime_names(self.old), runtime_names(self.new)
        for names in [old] if self.args is not None else [new, old]:
            words |= {name: f"arg{i}" for i, name in enumerate(names) if names.count(name) == 1}
        pattern = r"(?<![\w.])[^\W\d]\w*(?![\w.]|\s*\()"
        return re.sub(pattern, lambda match: words.get(match[0], match[0]), expression)


def name_of_function(scope: Scope, key: str) -> str | None:
    """The name of the JIT function with that key, among those that the file defines or imports."""
    kinds = ast.FunctionDef | ast.ImportFrom
    nodes = [node for node in scope.text.tree.body if isinstance(node, kinds)]
    for name in (name for node in nodes for name in bound_names(node)):
        with contextlib.suppress(Exception, Refusal):
            if scope.value(name).cache_key == key:
                return name
    return None
