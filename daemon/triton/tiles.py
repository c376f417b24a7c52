"""Whether two versions of a kernel share the work out alike, so that one grid suits both.

Each value of the IR gets a digest of the operations that make it. All of the kernel's parameters
count as one value, so the digest of an address tells only how program ids and ranges form it.
"""

import re
from dataclasses import dataclass, field

VALUE = r"%[\w.$-]+(?:#\d+)?"
WRITES = re.compile(
    r"tt\.(store|atomic_\w+|descriptor_(store|reduce|scatter)|call)|ttng\..*to_global"
)
READS = re.compile(r"tt\.(load|descriptor_load|descriptor_gather)")
COMMUTATIVE = {"arith.addi", "arith.muli", "arith.andi", "arith.ori"}


@dataclass(eq=False)
class Value:
    digest: int
    operands: list["Value"] = field(default_factory=list)
    uses_grid: bool = False
    is_plain: bool = False  # a scalar that only the grid and constants make
    next: "Value | None" = None  # for a loop-carried value: its value in the next iteration


@dataclass
class Region:
    """The body of a loop, a condition or a reduction."""

    results: str | None
    header: Value
    carried: list[Value]
    yields: list[list[Value]] = field(default_factory=list)


@dataclass
class Tiling:
    extents: set[int]  # of the tiles that are read and written
    writes: set[int]  # their addresses
    offsets: set[int]  # what the addresses of reads make of the program ids


def combine(what: object, operands: list[Value], is_plain: bool = False) -> Value:
    digests = [operand.digest for operand in operands]
    return Value(
        hash((what, *digests)),
        operands,
        any(operand.uses_grid for operand in operands),
        is_plain and all(operand.is_plain for operand in operands),
    )


def reached(roots: list[Value]) -> set[Value]:
    seen, waiting = set(roots), list(roots)
    while waiting:
        value = waiting.pop()
        fresh = {*value.operands, *([value.next] if value.next else [])} - seen
        seen |= fresh
        waiting += fresh
    return seen


class Reader:
    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self.regions: list[Region] = []
        self.passed: list[Value] = []  # the operands of the last branch
        self.extents: set[int] = set()
        self.writes: list[Value] = []
        self.reads: list[Value] = []

    def uses(self, text: str) -> list[Value]:
        return [self.values.get(name) or Value(0) for name in re.findall(VALUE, text)]

    def define(self, results: str | None, value: Value) -> None:
        name, _, count = (results or "").partition(":")
        self.values[name] = value
        for index in range(int(count or 0)):
            self.values[f"{name}#{index}"] = combine(index, [value])

    def read(self, line: str) -> None:
        if line.startswith("}"):
            if not line.endswith("{") and self.regions:
                self.close(self.regions.pop())
        elif line.startswith("^"):
            for index, name in enumerate(re.findall(VALUE, line)):
                self.values[name] = combine(index, self.passed)
        elif match := re.match(r'(?:(%\S+?)(?:, %\S+?)* = )?"?([\w.]+)"?(.*)', line):
            results, operation, rest = match.groups()
            rest = re.sub(r'"(?:[^"\\]|\\.)*"', "", rest)
            if line.endswith("{"):
                self.open(results, operation, rest)
            else:
                self.operate(results, operation, rest)

    def open(self, results: str | None, operation: str, rest: str) -> None:
        if operation == "tt.func":
            self.values = dict.fromkeys(re.findall(VALUE, rest), Value(1))
        pairs = re.findall(rf"({VALUE}) = ({VALUE})", rest)
        bounds, _, _ = re.sub(rf"{VALUE} = ", "", rest).partition("iter_args")
        header = combine(operation, self.uses(bounds))
        carried = [combine("carried", self.uses(first)) for _, first in pairs]
        if operation == "scf.for":
            self.values[pairs.pop(0)[0]] = header
            carried.pop(0)
        self.values.update(zip((name for name, _ in pairs), carried, strict=True))
        self.regions.append(Region(results, header, carried))

    def close(self, region: Region) -> None:
        self.define(region.results, region.header)
        name, _, count = (region.results or "").partition(":")
        for index in range(int(count or 1)):
            own = [values[index] for values in region.yields if index < len(values)]
            result = combine("result", [region.header, *own])
            self.values[f"{name}#{index}" if count else name] = result

    def operate(self, results: str | None, operation: str, rest: str) -> None:
        text, _, types = rest.rpartition(" : ") if " : " in rest else (rest, "", "")
        operands, shapes = self.uses(text), re.findall(r"tensor<((?:\d+x)+)", types)
        if operation in COMMUTATIVE:
            operands.sort(key=lambda operand: operand.digest)
        value = combine((operation, re.sub(VALUE, "", text), *shapes), operands, not shapes)
        value.uses_grid |= operation in ("tt.get_program_id", "tt.get_num_programs")
        self.define(results, value)
        if operation == "scf.yield":
            self.regions[-1].yields.append(operands)
            for carried, following in zip(self.regions[-1].carried, operands, strict=False):
                carried.next = following
        elif operation in ("scf.condition", "cf.br", "cf.cond_br"):
            self.passed = operands
        elif WRITES.fullmatch(operation) or READS.fullmatch(operation):
            self.extents.update(int(n) for shape in shapes for n in shape.split("x")[:-1])
            indexed, bracket, _ = text.partition("]")
            address = self.uses(indexed) if bracket or operation == "tt.call" else operands[:1]
            (self.reads if READS.fullmatch(operation) else self.writes).extend(address)


def tiling_of(ir: str) -> Tiling:
    reader = Reader()
    for line in ir.splitlines():
        reader.read(line.strip())
    steps = [value.next for value in reached(reader.writes) if value.next]
    return Tiling(
        reader.extents - {1},
        {value.digest for value in reader.writes + steps},
        {value.digest for value in reached(reader.reads) if value.uses_grid and value.is_plain},
    )


def difference(old_ir: str, new_ir: str) -> str | None:
    """Why the old grid may not suit the new code, or None."""
    old, new = tiling_of(old_ir), tiling_of(new_ir)
    if old.extents != new.extents:
        before, after = (", ".join(map(str, sorted(t.extents))) or "1" for t in (old, new))
        return f"its tiles have the sizes {after} where they had {before}"
    if old.writes != new.writes:
        return "it works out the addresses that it stores to in another way"
    if not old.offsets <= new.offsets:
        return "it uses tl.program_id in another way"
    return None
