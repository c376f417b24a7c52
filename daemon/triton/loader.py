"""Takes names out of Python modules without running the modules.

A name's value is worked out when it is first needed, by running only the statement that binds it.
Imports give modules that are read in the same way. Such statements can reach Triton, arithmetic
and the environment, and nothing else: no file, no command line, no PyTorch and no GPU. A value that
needs more, or that the program may change as it runs, is refused.
"""

import __future__

import ast
import builtins
import copy
import functools
import importlib
import importlib.machinery
import importlib.util
import io
import linecache
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import triton
import triton.language as tl
from triton.runtime.jit import JITCallable

from protocol import Refusal

IMPORTED = {"triton", "math", "operator", "functools", "itertools", "collections", "enum", "typing"}
IMPORTED |= {"dataclasses", "inspect", "re", "struct", "copy", "abc", "packaging", "__future__"}
PARTLY_IMPORTED = {"os": ["environ", "getenv"], "sys": ["maxsize", "float_info", "version_info"]}
BARRED_BUILTINS = {"open", "input", "exec", "eval", "compile", "exit", "quit", "breakpoint"}
MUTATORS = {"append", "extend", "insert", "update", "pop", "remove", "clear", "add", "setdefault"}
LARGEST_FILE = 64 << 20
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Unknown(Refusal):
    """Raised for a value that only the running program can compute. The text says why."""

    def __init__(self, why: str) -> None:
        super().__init__("incompatible", why)


@dataclass(frozen=True)
class Text:
    filename: str
    lines: list[str]
    tree: ast.Module


def parse_text(filename: str, content: str) -> Text:
    try:
        return Text(filename, io.StringIO(content).readlines(), ast.parse(content, filename))
    except SyntaxError as error:
        raise Refusal("compile_error", f"{filename}:{error.lineno}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise Refusal("compile_error", f"{filename} is not Python: {error}") from None


@functools.cache
def read_text(filename: str) -> Text:
    try:
        if os.path.getsize(filename) > LARGEST_FILE:
            raise Refusal("limit_exceeded", f"{filename} is over {LARGEST_FILE >> 20} MiB")
        return parse_text(filename, importlib.util.decode_source(Path(filename).read_bytes()))
    except OSError as error:
        raise Refusal("file_error", f"cannot read {filename}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise Refusal("compile_error", f"{filename} is not Python text: {error}") from None


def last_name(node: ast.expr) -> str:
    """The last part of a dotted name or a call: "jit" for triton.jit(...)."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def is_jit(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and "jit" in map(last_name, node.decorator_list)


def without_tuners(node: ast.FunctionDef) -> ast.FunctionDef:
    """Replaces the decorators around the JIT function, such as autotuners, with the identity.

    They keep their lines, since Triton hashes the number of the function's first line.
    """
    node = copy.copy(node)
    at = list(map(last_name, node.decorator_list)).index("jit")
    outer, jit = node.decorator_list[:at], copy.copy(node.decorator_list[at])
    if isinstance(jit, ast.Call):
        jit.keywords = [word for word in jit.keywords if word.arg != "launch_metadata"]
    identity = ast.parse("lambda function: function", mode="eval").body
    outer = [ast.copy_location(copy.copy(identity), decorator) for decorator in outer]
    node.decorator_list = [*outer, jit, *node.decorator_list[at + 1 :]]
    return node


def bound_names(node: ast.AST) -> Iterator[str]:
    """The names that the statement binds in its own scope."""
    if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.AnnAssign) and not node.value:
        return
    elif not isinstance(node, ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from bound_names(child)


def free_names(node: ast.FunctionDef) -> list[str]:
    inner = [child for part in [node.args, *node.body] for child in ast.walk(part)]
    own = {child.arg for child in inner if isinstance(child, ast.arg)}
    own.update(name for statement in node.body for name in bound_names(statement))
    return sorted({child.id for child in inner if isinstance(child, ast.Name)} - own)


def imports_triton(node: ast.stmt) -> bool:
    if isinstance(node, ast.ImportFrom):
        return not node.level and (node.module or "").partition(".")[0] == "triton"
    return isinstance(node, ast.Import) and node.names[0].name.partition(".")[0] == "triton"


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    position: int
    guards: list[Callable[[], bool]]  # all are true if the statement runs
    results: dict[str, Any] | None = None
    is_running: bool = False


class Lookup(dict[str, Any]):
    """A namespace that calls `find` for each name that it lacks."""

    def __init__(self, find: Callable[[str], Any]) -> None:
        self.find = find

    def __missing__(self, name: str) -> Any:
        return self.find(name)


class Scope:
    """The top level of a module, or the body of a function in which a kernel is defined."""

    def __init__(
        self,
        loader: "Loader",
        text: Text,
        module: str,
        package: str,
        owner: ast.AST | None = None,
        parent: "Scope | None" = None,
    ) -> None:
        self.loader, self.text, self.parent = loader, text, parent
        self.module, self.package, self.owner = module, package, owner or text.tree
        fallback = Lookup(self._global)
        fallback.update(__import__=loader.import_statement, __build_class__=__build_class__)
        self.namespace: dict[str, Any] = {"__name__": module, "__package__": package}
        self.namespace.update(__file__=text.filename, __builtins__=fallback)
        self.statements: list[Statement] = []
        self.bindings: dict[str, list[Statement]] = {}
        self.known_guards: list[Callable[[], bool]] = []
        self.inner: dict[ast.AST, Scope] = {}
        self._add(getattr(self.owner, "body", []), [])

    def _add(self, body: Sequence[ast.stmt], guards: list[Callable[[], bool]]) -> None:
        for node in body:
            if isinstance(node, ast.If):
                test = functools.partial(self._is_true, node.test, len(self.statements))
                self._add(node.body, [*guards, functools.partial(test, True)])
                self._add(node.orelse, [*guards, functools.partial(test, False)])
            elif isinstance(node, ast.Try):
                self._add_try(node, guards)
            elif isinstance(node, ast.Import | ast.ImportFrom) and len(node.names) > 1:
                for alias in node.names:
                    single = copy.copy(node)
                    single.names = [alias]
                    self._add([single], guards)
            else:
                self.statements.append(statement := Statement(node, len(self.statements), guards))
                for name in set(bound_names(node)):
                    self.bindings.setdefault(name, []).append(statement)

    def _add_try(self, node: ast.Try, guards: list[Callable[[], bool]]) -> None:
        first = len(self.statements)

        def passes(end: int, expected: bool) -> bool:
            try:
                for statement in self.statements[first:end]:
                    if all(guard() for guard in statement.guards[len(guards) + 1 :]):
                        self._run(statement)
            except Exception:
                return not expected
            return expected

        for child in node.body:
            self._add([child], [*guards, bool])
            for statement in self.statements[first:]:
                if statement.guards[len(guards)] is bool:
                    guard = functools.partial(passes, statement.position + 1, True)
                    statement.guards = [*guards, guard, *statement.guards[len(guards) + 1 :]]
        end = len(self.statements)
        for handler in reversed(node.handlers):
            self._add(handler.body, [*guards, functools.partial(passes, end, False)])
        self._add(node.orelse, [*guards, functools.partial(passes, end, True)])
        self._add(node.finalbody, guards)

    @functools.cached_property
    def _rebound(self) -> set[str]:
        """The names that functions assign to, and in a function its parameters."""
        nodes = list(ast.walk(self.owner))
        kind = ast.Nonlocal if self.parent else ast.Global
        names = {name for node in nodes if isinstance(node, kind) for name in node.names}
        if isinstance(self.owner, FUNCTIONS):
            names.update(n.arg for n in ast.walk(self.owner.args) if isinstance(n, ast.arg))
        return names

    @functools.cached_property
    def _mutated(self) -> set[str]:
        names = set()
        for node in ast.walk(self.owner):
            if isinstance(node, ast.Attribute | ast.Subscript) and (
                not isinstance(node.ctx, ast.Load) or getattr(node, "attr", "") in MUTATORS
            ):
                root: ast.expr = node
                while isinstance(root, ast.Attribute | ast.Subscript):
                    root = root.value
                names.add(getattr(root, "id", ""))
        return names

    def _where(self, node: ast.stmt | ast.expr) -> str:
        return f"{os.path.basename(self.text.filename)}:{node.lineno}"

    def _global(self, name: str, before: int = sys.maxsize) -> Any:
        try:
            return self.value(name, before)
        except KeyError:
            if name in BARRED_BUILTINS:
                raise self.loader.bar(f"it calls {name}()") from None
            return vars(builtins)[name] if name not in self.namespace else self.namespace[name]

    def evaluate(self, node: ast.expr, before: int = sys.maxsize) -> Any:
        code = compile(ast.Expression(node), self.text.filename, "eval", dont_inherit=True)
        names = Lookup(lambda name: self._global(name, before))
        return self.loader.guarded(lambda: eval(code, self.namespace, names))

    def _is_true(self, test: ast.expr, before: int, expected: bool) -> bool:
        if any(getattr(node, "id", "") == "__name__" for node in ast.walk(test)):
            raise Unknown(f"it depends on __name__ at {self._where(test)}")
        return bool(self.evaluate(test, before)) == expected

    def _run(self, statement: Statement) -> dict[str, Any]:
        node = statement.node
        if statement.results is not None:
            return statement.results
        simple = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Import | ast.ImportFrom
        if statement.is_running or not isinstance(node, simple | ast.FunctionDef | ast.ClassDef):
            raise Unknown(f"it depends on the statement at {self._where(node)}")
        # Annotations often name PyTorch's types. Only Triton and classes read them.
        is_read = is_jit(node) or isinstance(node, ast.ClassDef)
        postpones = not is_read or "annotations" in self._futures()
        if isinstance(node, ast.FunctionDef) and is_jit(node):
            node = without_tuners(node)
        flags = __future__.annotations.compiler_flag if postpones else 0
        code = compile(ast.Module([node], []), self.text.filename, "exec", flags, True)

        def find(name: str) -> Any:
            value = self._global(name, statement.position)
            self._show_text()
            return value

        results = Lookup(find)
        self._show_text()
        statement.is_running = True
        try:
            self.loader.guarded(lambda: exec(code, self.namespace, results))
        finally:
            statement.is_running = False
        statement.results = dict(results)
        for inner in ast.walk(node) if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(inner, ast.FunctionDef) and inner.decorator_list:
                self._link(inner)
        return statement.results

    def _futures(self) -> list[str]:
        imports = [node for node in self.text.tree.body if isinstance(node, ast.ImportFrom)]
        return [name.name for node in imports if node.module == "__future__" for name in node.names]

    def _show_text(self) -> None:
        """Triton reads a function's text through linecache. It must not see a later save."""
        linecache.cache[self.text.filename] = (0, None, self.text.lines, self.text.filename)

    def _link(self, node: ast.FunctionDef) -> None:
        """Triton looks a JIT function's names up in the dictionary of its globals."""
        if not is_jit(node) and "constexpr_function" not in map(last_name, node.decorator_list):
            return
        for name in free_names(node):
            try:
                self.namespace[name] = value = self.value(name)
                if isinstance(value, tl.constexpr):
                    self.loader.constants.add(name)
            except KeyError:
                continue
            except Unknown as unknown:
                # The name may be used only in a branch that is not compiled.
                self.loader.missing[name] = str(unknown)
            except Exception as error:
                self.loader.missing[name] = f"it raises {error!r}"

    def _starred(self, name: str) -> Iterator[Statement]:
        for statement in self.bindings.get("*", []):
            node = statement.node
            assert isinstance(node, ast.ImportFrom)
            single = copy.copy(node)
            single.names = [ast.copy_location(ast.alias(name), node)]
            narrowed = Statement(single, statement.position, statement.guards)
            try:
                if not name.startswith("_") and self._run(narrowed):
                    yield narrowed
            except (ImportError, Unknown):
                continue

    def _choose(self, candidates: list[Statement]) -> Statement:
        """The last candidate that runs. If no later candidate does, the first must have run."""
        try:
            for statement in candidates[:0:-1]:
                if all(guard in self.known_guards or guard() for guard in statement.guards):
                    return statement
            return candidates[0]
        except Unknown:
            # Libraries put a stand-in where Triton is missing, and the target has Triton.
            real = {ast.dump(one.node): one for one in candidates if imports_triton(one.node)}
            if len(real) != 1:
                raise
            return real.popitem()[1]

    def value(self, name: str, before: int = sys.maxsize) -> Any:
        """The name's value after the statements before that position. KeyError if none binds it."""
        if name in self.loader.settings and (name in self.bindings or name in self._rebound):
            self.loader.used_settings.add(name)
            return tl.constexpr(self.loader.settings[name])
        if name in self._rebound:
            raise Unknown(f"a function in {os.path.basename(self.text.filename)} sets {name}")
        candidates = [*self.bindings.get(name, []), *self._starred(name)]
        candidates = [one for one in candidates if one.position < before]
        if not candidates:
            if self.parent:
                return self.parent.value(name)
            raise KeyError(name)
        candidates.sort(key=lambda one: one.position)
        value = self._run(self._choose(candidates))[name]
        if name in self._mutated and not isinstance(value, ModuleType | JITCallable):
            raise Unknown(f"{os.path.basename(self.text.filename)} changes {name} as it runs")
        return value

    def enter(self, node: ast.AST) -> "Scope":
        """The scope of a function, class or other block that this scope's code holds."""
        if node not in self.inner:
            self._trust(node)
            self.inner[node] = Scope(self.loader, self.text, self.module, self.package, node, self)
        return self.inner[node]

    def _trust(self, node: ast.AST) -> Statement | None:
        """The program has run that statement, so the conditions around it hold."""
        statement = next((one for one in self.statements if one.node is node), None)
        self.known_guards += statement.guards if statement else []
        return statement

    def define(self, node: ast.FunctionDef) -> Any:
        return self._run(self._trust(node) or Statement(node, sys.maxsize, []))[node.name]


class NoDriver:
    """Stands in for Triton's driver, which would start CUDA."""

    def __init__(self, loader: "Loader") -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        if name == "get_current_target" and self.loader.gpu:
            return lambda: self.loader.gpu
        raise self.loader.bar("it needs the GPU")


class Loader:
    def __init__(self, folders: list[Path], gpu: Any, settings: dict[str, Any]) -> None:
        """`settings` take the place of the globals with their names."""
        self.folders, self.gpu, self.settings = list(map(str, folders)), gpu, settings
        self.used_settings: set[str] = set()
        self.constants: set[str] = set()  # the globals that JIT functions use
        self.missing: dict[str, str] = {}  # globals that could not be worked out, and why
        self.files: set[str] = set()
        self.modules: dict[str, ModuleType] = {}
        self.barred: Unknown | None = None
        triton.runtime.driver.set_active(NoDriver(self))

    def bar(self, why: str) -> Unknown:
        self.barred = Unknown(why)
        return self.barred

    def guarded(self, action: Callable[[], Any]) -> Any:
        """A bare `except:` in the user's code must not turn a refusal into another value."""
        outer, self.barred = self.barred, None
        try:
            result = action()
            if self.barred:
                raise self.barred
            return result
        except SystemExit:
            raise Unknown("it ends the program") from None
        finally:
            self.barred = outer

    def open(self, text: Text) -> Scope:
        """The top level of a file, in the package that its folders make."""
        path = Path(text.filename)
        packages = []
        for folder in path.parents:
            if not (folder / "__init__.py").exists():
                break
            packages.append(folder.name)
        root = path.parents[min(len(packages), len(path.parents) - 1)]
        package = ".".join(reversed(packages))
        # The file's own folder is searched too, so a copy of a file uses the modules beside it.
        self.folders = [str(root), *self.folders, str(path.parent)]
        if not package:
            # For relative imports in a folder that is a package without an __init__.py.
            package = f"_folder{len(self.modules)}"
            self.modules[package] = self._module(package, None, [str(root)])
        self.files.add(text.filename)
        return Scope(self, text, path.stem, package)

    def import_statement(
        self, name: str, scope: Any = None, _: Any = None, wanted: Any = (), level: int = 0
    ) -> ModuleType:
        if level:
            name = importlib.util.resolve_name("." * level + name, scope["__package__"])
        module = self.import_module(name)
        if module is sys.modules.get(name):
            return __import__(name, fromlist=wanted)
        return module if wanted else self.import_module(name.partition(".")[0])

    def import_module(self, name: str) -> ModuleType:
        if name.partition(".")[0] in IMPORTED:
            return importlib.import_module(name)
        if name not in self.modules:
            self.modules[name] = self._find(name)
        return self.modules[name]

    def _find(self, name: str) -> ModuleType:
        package = name.rpartition(".")[0]
        if name.partition(".")[0] in sys.stdlib_module_names:
            module = self._module(name, None, None)
            for attribute in PARTLY_IMPORTED.get(name, []):
                setattr(module, attribute, getattr(sys.modules[name], attribute))
            return module
        folders = self.folders
        if package:
            folders = vars(self.import_module(package)).get("__path__", [])
        # Search by the last part of the name, since a namespace package would look for its parent
        # in sys.modules.
        spec = importlib.machinery.PathFinder.find_spec(name.rpartition(".")[2], folders)
        inside = spec and spec.submodule_search_locations
        if not package and not (spec and spec.origin):
            # An editable installation has a finder of its own.
            spec = installed_spec(name) or spec
            inside = spec and spec.submodule_search_locations
        if not spec:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        is_read = (spec.origin or "").endswith(".py") and (
            name.partition(".")[0] not in ("torch", "numpy") or name.startswith("torch._inductor.")
        )
        return self._module(name, spec.origin if is_read else None, list(inside or []) or None)

    def _module(self, name: str, file: str | None, folders: list[str] | None) -> ModuleType:
        """Makes a module that is read on demand. Without a file, it has only submodules."""
        module = ModuleType(name)

        @functools.cache
        def scope(file: str) -> Scope:
            self.files.add(file)
            return Scope(self, read_text(file), name, name if folders else name.rpartition(".")[0])

        def find(attribute: str) -> Any:
            if attribute.startswith("__"):
                raise AttributeError(attribute)
            if attribute not in asked and file:
                # `from . import x` in a package's __init__.py comes back here.
                asked.add(attribute)
                try:
                    return scope(file).value(attribute)
                except KeyError:
                    pass
                except Unknown as unknown:
                    self.missing[attribute] = str(unknown)
                    raise
                finally:
                    asked.remove(attribute)
            try:
                if folders:
                    return self.import_module(f"{name}.{attribute}")
            except ModuleNotFoundError:
                pass
            if not file:
                raise self.bar(f"it needs {name}.{attribute}")
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")

        asked: set[str] = set()
        vars(module).update({"__getattr__": find} | ({"__path__": folders} if folders else {}))
        return module


def installed_spec(name: str) -> importlib.machinery.ModuleSpec | None:
    """Finds a top-level module without running it. The front end's own modules do not count."""
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    return None if spec and Path(spec.origin or "").parent == Path(__file__).parent else spec
