"""The loaded variants of the file's kernels, and which definition each one stands for."""

import ast
import contextlib
import hashlib
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import values
from bind import Binding, name_of_function
from heap import Heap
from kernels import Definition, passed_expressions
from loader import Loader
from memo import Memo
from protocol import Refusal, Request
from records import Caches, Record
from recover import Reading, Recovery, Witness, recorded_definitions, witness_of
from target import Target, inductor_cache_folders
from toolchain import Compilation, Toolchain


@dataclass
class Knowledge:
    """What is kept about a variant for as long as its process runs."""

    records: list[Record]
    addresses: list[str] = field(default_factory=list)
    is_searched: bool = False  # by Recovery.quickly()
    readings: list[Reading] = field(default_factory=list)


@dataclass(eq=False)
class Variant:
    """One cubin, which several modules may have."""

    name: str
    image: bytes
    kernels: list[int] = field(default_factory=list)  # indices in the request
    addresses: list[str] = field(default_factory=list)
    is_launched: bool = False
    known: Knowledge = field(default_factory=lambda: Knowledge([]))

    @property
    def key(self) -> str:
        return hashlib.sha256(self.image).hexdigest()

    @property
    def files(self) -> set[str]:
        records = [one.record for one in self.known.readings] or self.known.records
        return {record.file for record in records if record.file}

    def describe(self) -> str:
        facts = ["launched"] if self.is_launched else []
        for reading in self.known.readings[:1]:
            names, constants = reading.specialization.names, reading.specialization.constants
            facts += [
                f"{names[p[0]]}={values.show(v)}" for p, v in constants.items() if len(p) == 1
            ]
        for record in self.known.records[:1]:
            facts += [
                f"num_warps={record.num_warps}",
                f"num_stages={record.metadata['num_stages']}",
            ]
        return "  ".join(
            [f"  {' '.join(self.addresses)}", " ".join(facts), *sorted(self.files)[:1]]
        )


def variants_of(request: Request) -> dict[str, list[Variant]]:
    found: dict[str, dict[bytes, Variant]] = {}
    for index, kernel in enumerate(request.kernels):
        name, image = kernel["name"], Path(kernel["cubin"]).read_bytes()
        variant = found.setdefault(name, {}).setdefault(image, Variant(name, image))
        variant.kernels.append(index)
        variant.addresses.append(kernel["address"])
        variant.is_launched |= kernel["is_launched"]
    return {name: list(variants.values()) for name, variants in found.items()}


def ambiguity(why: str, variants: list[Variant]) -> Refusal:
    listed = "\n".join(variant.describe() for variant in variants)
    return Refusal("ambiguous", f"{why}; give one's address in place of the name:\n{listed}")


def same_file(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def launch_texts(definition: Definition, reading: Reading) -> dict[str, list[str]]:
    """What the file's host code gives for each constexpr and option."""
    old = reading.specialization
    names = [name for index, name in enumerate(old.names) if (index,) in old.constants]
    defaults = zip(definition.parameters[::-1], definition.node.args.defaults[::-1], strict=False)
    own = {name: [default] for name, default in defaults}
    return {
        name: sorted(map(ast.unparse, passed_expressions(definition, name) + own.get(name, [])))
        for name in [*names, "num_warps", "num_stages", "num_ctas", "maxnreg"]
    }


class Study:
    """Learns about variants, and keeps what it has learned."""

    def __init__(self, request: Request, target: Target, memo: Memo) -> None:
        self.request, self.target, self.memo = request, target, memo
        self.heap = Heap(target, {kernel["name"] for kernel in request.kernels})
        self.caches = Caches()
        self.witnesses: dict[Definition, Witness | None] = {}

    def toolchain(self, record: Record) -> Toolchain:
        return Toolchain(record, self.target.package_folders())

    def loader(self, record: Record, settings: dict[str, Any]) -> Loader:
        """The files that the IR names show where the program has found its modules."""
        files = re.findall(r'loc\("(/[^"\\]*)/[^"/]*":\d', record.source_ir)
        others = [Path(folder) for folder in dict.fromkeys(files) if "/triton/" not in folder + "/"]
        packages = self.target.package_folders()
        gpu = self.toolchain(record).gpu
        return Loader(self.target.import_folders() + packages + others, gpu, settings)

    def find(self, variant: Variant) -> None:
        """Finds the variant's records in Triton's caches."""
        known = self.memo.get(variant.key)
        if known and set(variant.addresses) <= set(known.addresses):
            variant.known = known
            return
        folders = self.target.cache_folders()
        with contextlib.suppress(IndexError):
            folders += inductor_cache_folders(Path(self.request.path).parents[1])
        records = self.caches.find(folders, variant.name, variant.image)
        # Another module with the same cubin may stand for another record.
        if known and {one.folder for one in records} <= {r.record.folder for r in known.readings}:
            variant.known = known
            return
        records = records or self.caches.find(self.heap.cache_folders, variant.name, variant.image)
        if not records:
            searched = ", ".join(dict.fromkeys(map(str, folders)))
            raise Refusal(
                "incompatible",
                f"Triton's cache does not have the code at {variant.addresses[0]}, so nothing "
                f"shows how that was compiled (looked in {searched}); if the cache was removed, "
                "restart the program",
            )
        for record in records:
            record.ir = self.toolchain(record).read_ir()
        variant.known = Knowledge(records, variant.addresses)

    def witness(self, definition: Definition, record: Record) -> Witness | None:
        if definition not in self.witnesses:
            self.witnesses[definition] = witness_of(definition, self.loader(record, {}))
        return self.witnesses[definition]

    def learn(
        self, variant: Variant, definitions: list[Definition], settings: dict[str, Any], quick: bool
    ) -> None:
        def witnesses(record: Record) -> list[Witness]:
            own = {one.place for one in definitions}
            others = [one for one in recorded_definitions(record) if one.place not in own]
            return list(filter(None, (self.witness(one, record) for one in definitions + others)))

        known = variant.known
        if known.readings or (quick and known.is_searched):
            return
        known.is_searched = True
        toolchains = list(map(self.toolchain, known.records))
        recovery = Recovery(toolchains, witnesses, settings, self.heap)
        known.readings = recovery.quickly() if quick else recovery.thoroughly()
        for reading in known.readings:
            for witness in witnesses(reading.record):
                self.note(reading, witness)
        self.memo.put(variant.key, known)

    def note(self, reading: Reading, witness: Witness) -> None:
        """Keeps what only the file as it is now can tell."""
        definition, constants = witness.definition, reading.specialization.constants
        for path, value in constants.items():
            if isinstance(value, values.Function) and not value.name:
                constants[path] = replace(
                    value, name=name_of_function(witness.scope, value.cache_key)
                )
        if witness.key == reading.function_key:
            reading.places.add(definition.place)
        if not same_file(definition.text.filename, reading.record.file or ""):
            return
        reading.launch_texts = launch_texts(definition, reading)
        loader, is_alone = witness.scope.loader, len(recorded_definitions(reading.record)) == 1
        # Files that nobody has saved since must give the program's code again.
        with contextlib.suppress(Exception, Refusal):
            start = min(self.target.start_time(), reading.record.ir_path.stat().st_mtime)
            if is_alone and all(os.stat(file).st_ctime < start for file in loader.files):
                new = Binding(definition, witness.function, witness.scope, reading, {}, None).new
                toolchain = self.toolchain(reading.record)
                again = Compilation(toolchain, new.source(witness.function), toolchain.options)
                if again.ir != reading.record.ir:
                    reading.doubtful_globals = sorted(loader.constants)

    def definition_of(self, variant: Variant, definitions: list[Definition]) -> Definition | None:
        """The definition that the variant is known to come from, before or after an edit."""
        names = set(map(os.path.basename, variant.files))
        for one in definitions:
            if os.path.basename(one.kernel_file or "/") in names:
                return one
        for reading in variant.known.readings:
            for one in definitions:
                if one.place in reading.places:
                    return one
        return None

    def is_from_file(self, variant: Variant, definitions: list[Definition]) -> bool:
        is_recorded = any(same_file(file, self.request.path) for file in variant.files)
        return is_recorded or self.definition_of(variant, definitions) is not None

    def choose(self, variants: list[Variant], definitions: list[Definition]) -> list[Variant]:
        """The same-named variants that the file is about. It may be a copy of their source."""
        own = [variant for variant in variants if self.is_from_file(variant, definitions)]
        if self.request.is_exact:
            return variants
        is_generated = any(one.kernel_file for one in definitions)
        is_generated |= bool(re.fullmatch(r"c[a-z2-7]{51}\.py", Path(self.request.path).name))
        # Inductor numbers its kernels in each graph anew, so their names say nothing.
        if is_generated:
            return own
        copies = [
            variant
            for variant in variants
            if variant not in own
            and any(one.is_inductors_copy for one in recorded_definitions(variant.known.records[0]))
        ]
        others = [variant for variant in variants if variant not in own + copies]
        if own or not others:
            return own + copies
        if len({frozenset(variant.files) for variant in others}) > 1:
            raise ambiguity("the program has kernels of that name from several other files", others)
        return others + copies
