"""Finding out what a loaded kernel was compiled for.

Triton's cache has the kernel's options and the types of its arguments, but not the values of its
constexprs, nor which arguments were 1 or None. It has a SHA-256 over all of these and the
function's text. So candidates are gathered from the file, the IR and the process, and one counts
only if it gives that hash.
"""

import ast
import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import triton.language as tl
from triton._utils import find_paths_if, get_iterable_path
from triton.backends.compiler import BaseBackend
from triton.runtime.jit import JITCallable

import values
from heap import Heap
from kernels import Definition, launch_expressions, read_definitions
from loader import Loader, Scope
from protocol import Refusal
from records import Argument, Record
from toolchain import Specialization, Toolchain

# How many hashes each search may cost.
QUICK, THOROUGH = 2_000, 100_000
TYPES = {"f16": "fp16", "f32": "fp32", "f64": "fp64", "f8E4M3FN": "fp8e4nv", "f8E5M2": "fp8e5"}
DTYPES = [tl.dtype(name) for name in tl.dtype.SINT_TYPES + tl.dtype.UINT_TYPES + tl.dtype.FP_TYPES]


@dataclass
class Reading:
    """A record, and what it is known to have been compiled for."""

    record: Record
    specialization: Specialization
    function_key: str
    is_annotated: bool = True  # the function's annotations have given the types
    places: set[str] = field(default_factory=set)  # of definitions that have had this key
    # Noted when the kernel's source file was first seen: the file's expressions for each constexpr
    # and option, and the globals in doubt if the file did not reproduce the program's code.
    launch_texts: dict[str, list[str]] | None = None
    doubtful_globals: list[str] | None = None


@dataclass
class Witness:
    """A definition that may be the one that was compiled, or an edited one."""

    definition: Definition
    function: Any
    scope: Scope
    key: str | None


def witness_of(definition: Definition, loader: Loader) -> Witness | None:
    try:
        function, scope = definition.as_run().load(loader)
    except Refusal:
        return None
    witness = Witness(definition, function, scope, None)
    with contextlib.suppress(Exception, Refusal):
        witness.key = function.cache_key
    return witness


def recorded_definitions(record: Record) -> list[Definition]:
    if not record.file or not os.path.isfile(record.file):
        return []
    try:
        return [one for one in read_definitions(record.file) if one.name == record.metadata["name"]]
    except Refusal:
        return []


def types_of(argument: Argument) -> list[str]:
    """The Triton types that an argument may have, likeliest first: MLIR's integers have no sign."""
    pointer = re.fullmatch(r"!tt\.ptr<(\w+)>", argument.type)
    element = pointer[1] if pointer else argument.type
    names = [TYPES.get(element, element)]
    if re.fullmatch(r"i\d+", element) and (pointer or element in ("i1", "i64")):
        names = [element, "u" + element[1:]][:: -1 if element == "i1" else 1]
    return ["*" + name for name in names] if pointer else names


def from_launch(names: tuple[str, ...], launch: list[Any]) -> Specialization:
    """Builds a specialization as JITFunction does, from each argument's type and detail.

    The detail is the argument's value or its divisibility.
    """
    types, details = [item[0] for item in launch], [item[1] for item in launch]
    constants = find_paths_if(types, lambda _, type: type == "constexpr")
    described = find_paths_if(details, lambda _, detail: isinstance(detail, str))
    return Specialization(
        names,
        dict(zip(names, types, strict=True)),
        {path: get_iterable_path(details, path) for path in constants},
        {path: BaseBackend.parse_attr(get_iterable_path(details, path)) for path in described},
    )


def best_first(pools: list[list[Any]]) -> Iterator[list[Any]]:
    """Each choice of one item from every pool, by the sum of their ranks."""
    room = [sum(len(pool) - 1 for pool in pools[i:]) for i in range(len(pools) + 1)]

    def choose(index: int, total: int) -> Iterator[list[Any]]:
        if index == len(pools):
            yield []
            return
        for rank in range(max(total - room[index + 1], 0), min(total + 1, len(pools[index]))):
            for rest in choose(index + 1, total - rank):
                yield [pools[index][rank], *rest]

    for total in range(room[0] + 1):
        yield from choose(0, total)


def as_constant(value: Any, name: str | None) -> Any:
    return values.Function(value.cache_key, name) if isinstance(value, JITCallable) else value


def literals(nodes: Iterator[ast.AST]) -> list[Any]:
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    return [value for value in constants if len(str(value)) <= 40]


class Candidates:
    """What the file and the IR suggest for a record."""

    def __init__(self, witness: Witness, record: Record, settings: dict[str, Any]) -> None:
        self.witness, self.record, self.settings = witness, record, settings
        extents = re.findall(r"end = (\d+) : i32", record.source_ir)
        numbers = re.findall(r"arith\.constant (?:dense<)?(-?\d[\d.e+-]*)", record.source_ir)
        self.common: list[Any] = [*map(int, extents), True, False, None, 1, 0]
        self.common += [2**power for power in range(1, 17)]
        self.common += [int(n) if n.lstrip("-").isdigit() else float(n) for n in numbers]
        self.common += DTYPES + literals(ast.walk(witness.definition.text.tree))

    def pool(self, parameter: Any) -> list[Any]:
        name, definition = parameter.name, self.witness.definition
        found = [self.settings[name]] if name in self.settings else []
        if name in ("num_warps", "num_stages"):
            found.append(self.record.metadata[name])
        expressions = launch_expressions(definition, name)
        for node in expressions:
            # Expressions with calls are skipped: a call may take long, and is the program's to
            # make.
            if not any(isinstance(part, ast.Call) for part in ast.walk(node)):
                with contextlib.suppress(Exception, Refusal):
                    found.append(as_constant(self.witness.scope.evaluate(node), ast.unparse(node)))
        if parameter.has_default:
            found.append(as_constant(parameter.default, None))
        found += literals(part for node in expressions for part in ast.walk(node))
        kinds = int | float | str | tuple | tl.dtype | tl.constexpr | values.Function | None
        found = [value for value in found if isinstance(value, kinds)]
        return list({repr(value): value for value in found + self.common}.values())

    def of_inductor(self, meta: dict[str, Any]) -> Iterator[Specialization]:
        function = self.witness.function
        names = tuple(function.arg_names)
        known: dict[tuple[int, ...], Any]
        known = {(names.index(k),): v for k, v in meta["constants"].items() if k in names}
        tuned = [p for p in function.params if p.is_constexpr and (p.num,) not in known]
        for choice in best_first([self.pool(parameter) for parameter in tuned]):
            constants = dict(known)
            constants.update(((p.num,), value) for p, value in zip(tuned, choice, strict=True))
            yield Specialization(names, meta["signature"], constants, meta["configs"][0])

    def launch_pool(self, parameter: Any) -> list[tuple[str, Any]]:
        argument = next((a for a in self.record.arguments if a.name == parameter.name), None)
        if not argument:
            pool = self.pool(parameter) if parameter.is_constexpr else [1, None]
            return [("constexpr", value) for value in pool]
        types = [parameter.annotation_type] if parameter.annotation_type else types_of(argument)
        if parameter.is_const and not parameter.annotation_type:
            types = [type.replace("*", "*k") for type in types]
        details: list[str | None] = ["D"] if argument.is_divisible else [""]
        if parameter.do_not_specialize or not re.fullmatch(r"!tt\.ptr.*|i\d\d+|i8", argument.type):
            details = [None]
        elif parameter.do_not_specialize_on_alignment:
            details = ["", None]
        return [(type, detail) for type in types for detail in details]

    def __iter__(self) -> Iterator[Specialization]:
        function = self.witness.function
        if meta := self.witness.definition.inductor_meta():
            yield from self.of_inductor(meta)
            return
        for launch in best_first([self.launch_pool(parameter) for parameter in function.params]):
            yield (launched := from_launch(tuple(function.arg_names), launch))
            # The same without empty attributes, as from a program that calls triton.compile()
            # itself.
            yield replace(launched, attributes={k: v for k, v in launched.attributes.items() if v})


def restore_functions(launch: Any) -> Any:
    """Turns cache keys back into functions. JITFunction has replaced each function with its key."""
    if isinstance(launch, list | tuple):
        return type(launch)(map(restore_functions, launch))
    is_key = isinstance(launch, str) and re.fullmatch(r"[0-9a-f]{64}", launch)
    return values.Function(launch) if is_key else launch


def launches_in(heap: Heap, names: tuple[str, ...], record: Record) -> Iterator[Specialization]:
    """The specializations that the process has compiled with the record's options."""
    wanted = {"num_warps": record.num_warps, "num_stages": record.metadata["num_stages"]}
    runtime = {argument.name for argument in record.arguments}
    for text, options in heap.launches:
        given = dict(re.findall(r"'(\w+)': (\d+)", options))
        if any(int(given.get(name, value)) != value for name, value in wanted.items()):
            continue
        with contextlib.suppress(ValueError, TypeError, LookupError):
            launch = restore_functions(values.parse(text))
            if not any(
                t == "constexpr" and n in runtime for n, (t, _) in zip(names, launch, strict=True)
            ):
                yield from_launch(names, launch)


class Recovery:
    """Recovers the specializations of the records that share one cubin."""

    def __init__(
        self,
        toolchains: list[Toolchain],
        witnesses: Callable[[Record], list[Witness]],
        settings: dict[str, Any],
        heap: Heap,
    ) -> None:
        self.toolchains, self.witnesses = toolchains, witnesses
        self.settings, self.heap = settings, heap

    def match(
        self, toolchain: Toolchain, candidates: Iterator[Specialization], keys: list[str], most: int
    ) -> Reading | None:
        for candidate in itertools.islice(candidates, most // len(keys) + 1 if keys else 0):
            for source_hash, key in candidate.hashes(keys).items():
                if toolchain.has_compiled(source_hash):
                    return Reading(toolchain.record, candidate, key)
        return None

    def search(self, toolchain: Toolchain, most: int, is_edited: bool = False) -> Reading | None:
        """Tries the candidates that the file suggests.

        With `is_edited`, the function's old key and parameters come from the process's heap.
        """
        record = toolchain.record
        for witness in self.witnesses(record):
            keys = [witness.key] if witness.key else []
            if is_edited:
                keys, parameters = self.heap.sources
                if witness.definition.parameters not in parameters[record.metadata["name"]]:
                    continue
            candidates = iter(Candidates(witness, record, self.settings))
            if reading := self.match(toolchain, candidates, keys, most):
                reading.is_annotated = not witness.definition.inductor_meta()
                return reading
        return None

    def recall(self, toolchain: Toolchain) -> Reading | None:
        """Tries the specializations that the process has compiled, as its heap shows them."""
        record = toolchain.record
        for witness in self.witnesses(record):
            launches = launches_in(self.heap, witness.definition.parameters, record)
            if witness.key and (
                reading := self.match(toolchain, launches, [witness.key], THOROUGH)
            ):
                return reading
        keys, parameters = self.heap.sources if self.heap.launches else ([], {})
        found = [
            self.match(toolchain, launches_in(self.heap, names, record), keys, 10 * THOROUGH)
            for names in parameters.get(record.metadata["name"], [])
        ]
        # The hash does not cover the names of the parameters.
        readings = [reading for reading in found if reading]
        return readings[0] if len(readings) == 1 else self.by_argument_names(readings)

    def by_argument_names(self, readings: list[Reading]) -> Reading | None:
        def fits(reading: Reading) -> bool:
            names = reading.specialization.names
            return all(argument.name in names for argument in reading.record.arguments)

        fitting = list(filter(fits, readings))
        return fitting[0] if len(fitting) == 1 else None

    def quickly(self) -> list[Reading]:
        """Searches without reading the process's memory. Empty unless the result is unambiguous."""
        found = [self.search(toolchain, QUICK) for toolchain in self.toolchains]
        readings = [reading for reading in found if reading]
        kinds = {repr(reading.specialization) for reading in readings}
        return readings if len(readings) == len(found) and len(kinds) == 1 else []

    def thoroughly(self) -> list[Reading]:
        """Tries every search, the process's heap first, since other runs have left records too."""
        is_inductors = all(
            any(one.inductor_meta() for one in recorded_definitions(toolchain.record))
            for toolchain in self.toolchains
        )
        steps: list[Callable[[Toolchain], Reading | None]] = [] if is_inductors else [self.recall]
        steps.append(lambda toolchain: self.search(toolchain, QUICK))
        steps.append(lambda toolchain: self.search(toolchain, 4 * THOROUGH, is_edited=True))
        steps.append(lambda toolchain: self.search(toolchain, THOROUGH))
        for step in steps:
            if readings := list(filter(None, map(step, self.toolchains))):
                return readings
        return []
