"""Triton's compiler, set up as it was for a loaded kernel. Nothing is written to Triton's cache."""

import dataclasses
import functools
import hashlib
import importlib
import os
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import triton
from triton._C.libtriton import get_cache_invalidating_env_vars, ir
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import compiler as nvidia
from triton.compiler import ASTSource, make_backend
from triton.runtime import cache

from memo import Memo
from protocol import Refusal
from records import Record


@dataclasses.dataclass
class Specialization:
    """What one variant of a kernel is compiled for. Paths are indices of parameters and tuples."""

    names: tuple[str, ...]
    signature: dict[str, Any]
    constants: dict[tuple[int, ...], Any]
    attributes: dict[tuple[int, ...], Any]

    def source(self, function: Any) -> Any:
        kind = ASTSource
        if function.is_gluon():
            kind = importlib.import_module("triton.experimental.gluon._runtime").GluonASTSource
        return kind(function, self.signature, self.constants, self.attributes)

    def hashes(self, function_keys: list[str]) -> dict[str, str]:
        """Triton's hash of the source, for a function with each of those keys."""
        function = SimpleNamespace(__name__="")
        source, found = ASTSource(function, self.signature, self.constants, self.attributes), {}
        for function.cache_key in function_keys:
            found[source.hash()] = function.cache_key
        return found


def remember_installation(memo: Memo) -> None:
    """Triton hashes hundreds of megabytes of itself, once in each process that needs its key."""
    compute = cache.triton_key

    @functools.cache
    def triton_key() -> Any:
        root = Path(triton.__file__).parent
        files = sorted([*root.glob("_C/libtriton.*"), *root.rglob("*.py")])
        stamp = [(str(file), file.stat().st_mtime_ns, file.stat().st_size) for file in files]
        known = memo.get(root)
        if not known or known[0] != stamp:
            memo.put(root, known := (stamp, compute()))
        return known[1]

    cache.triton_key = triton_key


def normal_text(module: Any) -> str:
    """Without locations, and without the names of values, functions and Python modules."""
    text: str = module.str_nodebug()
    symbols = re.findall(r'tt\.func \w+ (@"[^"]*"|@[\w.$]+)', text)
    numbers = {symbol: f"@f{index}" for index, symbol in enumerate(symbols)}
    return re.sub(r'@"[^"]*"|@[\w.$]+(?=\()', lambda match: numbers.get(match[0], match[0]), text)


class Toolchain:
    """The compiler for one record. Call enter() before any other use: Triton's state is global."""

    def __init__(self, record: Record, package_folders: list[Path]) -> None:
        self.record, metadata = record, record.metadata
        self.gpu = GPUTarget(**metadata["target"])
        self.backend = make_backend(self.gpu)
        self.variables = {name: value for name, value in metadata.items() if name.isupper()}
        # Inductor makes Triton use PyTorch's ptxas.
        others = [str(folder / "torch/bin/ptxas") for folder in package_folders]
        self.all_ptxas = [default_ptxas(), *(path for path in others if os.access(path, os.X_OK))]
        self.ptxas = choose_ptxas(record.ptx_version, tuple(self.all_ptxas))
        names = [field.name for field in dataclasses.fields(nvidia.CUDAOptions)]
        self.options = {name: metadata[name] for name in names if name in metadata}
        self.options = {k: tuple(v) if isinstance(v, list) else v for k, v in self.options.items()}
        self.options["num_warps"] = record.num_warps

    @property
    def state(self) -> str:
        return repr((self.variables, self.ptxas))

    def enter(self) -> None:
        for name in get_cache_invalidating_env_vars():
            del os.environ[name]
        os.environ.update(self.variables)
        use_ptxas(self.ptxas)

    def _key_around_source(self, ptxas: str) -> tuple[Any, str]:
        self.enter()
        use_ptxas(ptxas)
        source = SimpleNamespace(hash=lambda: "\0")
        try:
            options = self.backend.parse_options(dict(self.options))
            key = cache.get_cache_key(source, make_backend(self.gpu), options, self.variables)
        except OSError as error:
            raise Refusal(
                "file_error", f"Triton cannot read {error.filename}; restore it"
            ) from None
        before, _, after = key.partition("\0")
        return hashlib.sha256(before.encode()), after

    @functools.cached_property
    def _keys_around_source(self) -> list[tuple[Any, str]]:
        """A key has the version of the first ptxas that its process used, whichever compiled it."""
        return [self._key_around_source(ptxas) for ptxas in self.all_ptxas]

    def has_compiled(self, source_hash: str) -> bool:
        """Whether the source with that hash is the very one that the record was made from."""
        for before, after in self._keys_around_source:
            digest = before.copy()
            digest.update((source_hash + after).encode())
            if digest.hexdigest() == self.record.metadata["hash"]:
                return True
        return False

    def context(self) -> Any:
        context = ir.context()
        ir.load_dialects(context)
        self.backend.load_dialects(context)
        return context

    def read_ir(self) -> str:
        context = self.context()
        try:
            return normal_text(ir.parse_mlir_module(str(self.record.ir_path), context))
        except RuntimeError:
            raise Refusal(
                "bad_format", f"Triton cannot read {self.record.ir_path}; restart the program"
            ) from None


def use_ptxas(path: str) -> None:
    if path != os.environ.get("TRITON_PTXAS_PATH"):
        os.environ["TRITON_PTXAS_PATH"] = path
        nvidia.get_ptxas_version.cache_clear()
        nvidia.get_features.cache_clear()


@functools.cache
def choose_ptxas(ptx_version: int, choices: tuple[str, ...]) -> str:
    """The first ptxas that writes this version of PTX, or else the first choice."""
    for path in choices:
        tool = triton.knobs.NvidiaTool.from_path(path)
        if tool and nvidia.ptx_get_version(tool.version) == ptx_version:
            return path
    return choices[0]


@functools.cache
def default_ptxas() -> str:
    return str(triton.knobs.nvidia.ptxas.path)


class Compilation:
    """Compiles as far as the IR that records have. finish() does the rest, on any thread."""

    def __init__(self, toolchain: Toolchain, source: Any, options: dict[str, Any]) -> None:
        toolchain.enter()
        backend = toolchain.backend
        self.toolchain, self.options = toolchain, backend.parse_options(dict(options))
        self.metadata = {"target": toolchain.gpu, **vars(self.options)}
        self.context = toolchain.context()
        stages: dict[str, Any] = {}
        backend.add_stages(stages, self.options, source.language)
        first, *self.stages = stages.values()
        generators = backend.get_codegen_implementation(self.options)
        module = source.make_ir(
            toolchain.gpu, self.options, generators, backend.get_module_map(), self.context
        )
        self.module = first(module, self.metadata)
        self.name: str = self.module.get_entry_func_name()
        self.ir = normal_text(self.module)

    def finish(self) -> tuple[bytes, dict[str, Any]]:
        code = self.module
        for stage in self.stages:
            code = stage(code, self.metadata)
        return code, self.metadata
