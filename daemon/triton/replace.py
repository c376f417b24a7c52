"""Compiles the file's kernels for each loaded variant, and checks that they suit its launches."""

import functools
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from triton.compiler.errors import CompilationError

import tiles
import values
from bind import Binding, as_stated, refuse, runtime_names, runtime_parameters, split_arguments
from kernels import Definition, read_definitions
from loader import Loader, Unknown
from memo import Memo, memo_of_process
from protocol import Refusal, Reply, Request
from recover import Reading
from target import Target
from toolchain import Compilation, remember_installation
from variants import Study, Variant, ambiguity, launch_texts, same_file, variants_of

# The other options describe the GPU or the launch, or name files.
OPTIONS = {"num_warps": int, "num_stages": int, "num_ctas": int, "maxnreg": int, "debug": bool}
OPTIONS |= {"enable_fp_fusion": bool, "enable_reflect_ftz": bool, "sanitize_overflow": bool}
OPTIONS |= {"default_dot_input_precision": str, "ptx_options": str}
LAUNCH_OPTIONS = ["launch_cooperative_grid", "launch_pdl"]
MOST_WARPS, MOST_THREADS = 32, 8


@dataclass
class Flags:
    settings: dict[str, Any] = field(default_factory=dict)
    shape: dict[str, str] = field(default_factory=dict)
    same_launch: bool = False

    def add(self, given: dict[str, Any]) -> None:
        for setting in given.get("set", []):
            name, equals, text = setting.partition("=")
            if not equals or not name.strip().isidentifier() or not text.strip():
                raise Refusal(
                    "invalid_params",
                    f"--set has '{setting[:80]}'; give NAME=VALUE, as in --set num_warps=8",
                )
            self.settings[name.strip()] = values.parse_setting(text.strip())
        self.shape |= given.get("shape", {})
        self.same_launch |= given.get("same_launch", False)


def flags_for(request: Request, definition: Definition) -> Flags:
    """The flags for a definition. The command's flags override those of its comments."""
    flags, lines = Flags(), definition.comment_lines()
    for comment in request.comments:
        if comment["line"] in lines:
            if "error" in comment:
                where = f"{request.path}:{comment['line']}"
                raise Refusal("compile_error", f"{where}: {comment['error']}")
            flags.add(comment)
    flags.add(request.flags)
    for part, option in ("block", "num_warps"), ("shared", "num_stages"), ("cluster", "num_ctas"):
        if part in flags.shape:
            raise Refusal(
                "invalid_params",
                f"Triton's compiler sets --{part} itself; use --set {option}=NUMBER",
            )
    return flags


def options_with(options: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    for name in settings.keys() & LAUNCH_OPTIONS:
        if settings[name] != options.get(name):
            raise refuse(f"{name} belongs to the program's launches; restart it to change that")
    changes = {name: value for name, value in settings.items() if name in OPTIONS}
    for name, value in changes.items():
        kind = OPTIONS[name]
        if type(value) is not kind and (name, value) != ("maxnreg", None):
            wanted = {int: "a whole number", bool: "True or False", str: "a word"}[kind]
            raise Refusal("invalid_params", f"--set {name} has {value!r}; give {wanted}")
        if kind is int and value is not None and value < (name != "num_stages"):
            raise Refusal("invalid_params", f"--set {name} has {value}; give a positive number")
        if name in ("num_warps", "num_ctas") and (value & (value - 1) or value > MOST_WARPS):
            raise Refusal(
                "invalid_params", f"--set {name} has {value}; give a power of 2 up to {MOST_WARPS}"
            )
    return options | changes


def diagnostics() -> list[str]:
    """The first errors that MLIR has printed. cudalived has made the standard error a file."""
    if not os.path.isfile(path := "/proc/self/fd/2"):
        return []
    return re.findall(r".*: error: .*", Path(path).read_text(errors="replace"))[:3]


def compile_error(error: BaseException, definition: Definition, loader: Loader) -> Refusal:
    """Triton wraps an error once for each call that leads to it, and counts lines from the def."""
    chain = [error]
    while cause := chain[-1].__cause__:
        chain.append(cause)
    text = "\n".join(str(link) or repr(link) for link in chain if link is not chain[-1])
    last = chain[-1] if isinstance(chain[-1], CompilationError) or not text else ""
    text = "\n".join([f"{text}\n{last}".strip() or repr(error), *diagnostics()])
    for name, why in loader.missing.items():
        if isinstance(error, Unknown) or re.search(rf"\b{name} is not defined", text):
            return refuse(
                f"it uses {name}, which cannot be worked out without running the program, since "
                f"{why}; if that is a constant, give --set {name}=VALUE"
            )
    if isinstance(error, Unknown):
        return refuse(f"it cannot be compiled without running the program, since {error}")
    line = definition.node.lineno + getattr(getattr(error, "node", None), "lineno", 1) - 1
    return Refusal("compile_error", f"{definition.text.filename}:{line}: {text}")


def parameter_types(ir: str) -> list[str]:
    header = next(line for line in ir.splitlines() if "tt.func public" in line)
    return re.findall(r"%arg\d+: (.*?)(?: \{.*?\})?(?=, %arg|\)(?: attributes| \{))", header)


class Job:
    """The new code for one variant."""

    def __init__(
        self, study: Study, variant: Variant, reading: Reading, definition: Definition, flags: Flags
    ) -> None:
        self.variant, self.reading, self.definition, self.flags = (
            variant,
            reading,
            definition,
            flags,
        )
        self.toolchain = study.toolchain(reading.record)
        self.options = options_with(self.toolchain.options, flags.settings)
        own = {*definition.parameters, *OPTIONS, *LAUNCH_OPTIONS}
        others = {name: value for name, value in flags.settings.items() if name not in own}
        self.loader = study.loader(reading.record, others)
        function, scope = definition.load(self.loader)
        args = split_arguments(flags.shape["args"]) if "args" in flags.shape else None
        self.binding = Binding(definition, function, scope, reading, flags.settings, args)
        try:
            source = self.binding.new.source(function)
            self.compilation = Compilation(self.toolchain, source, self.options)
        except (Exception, Unknown) as error:
            raise compile_error(error, definition, self.loader) from None
        self.used_settings = (flags.settings.keys() & own) | self.loader.used_settings
        self.inputs = (self.compilation.name, self.compilation.ir, self.options)
        self.is_resident = self.inputs == (variant.name, reading.record.ir, self.toolchain.options)

    def check_source(self) -> None:
        old, new, flags = self.reading.record, self.compilation.ir, self.flags
        doubtful = self.reading.doubtful_globals
        if doubtful is not None and not self.loader.used_settings:
            raise refuse(
                "the file gave other code than the program's before it was edited, so the program "
                f"sets a global that it uses ({', '.join(doubtful) or 'of another module'}); give "
                "the value with --set NAME=VALUE"
            )
        before, after = parameter_types(old.ir), parameter_types(new)
        if before != after and "args" not in flags.shape:
            raise refuse(
                f"it takes ({', '.join(after)}), and the program passes ({', '.join(before)}); "
                "keep those types, or give the new arguments with --args"
            )
        wait = "griddepcontrol.wait"
        if old.metadata.get("launch_pdl") and wait in old.ir and wait not in new:
            raise refuse("it is launched before the kernel ahead of it ends; keep its gdc_wait()")
        if flags.same_launch or "grid" in flags.shape:
            return
        if why := ", and ".join(self.binding.resized) or tiles.difference(old.ir, new):
            raise refuse(
                f"{why}, and the program goes on launching the old grid; give the new one with "
                "--grid, or say with --same-launch that the old one suits"
            )

    def finish(self, memo: Memo) -> tuple[bytes, dict[str, Any]]:
        """The last result for the variant is kept, since most saves leave most kernels alone."""
        if self.is_resident:
            return self.variant.image, self.reading.record.metadata
        if (last := memo.get(("compiled", self.variant.key))) and last[0] == self.inputs:
            return last[1], last[2]
        try:
            cubin, metadata = self.compilation.finish()
        except Exception as error:
            raise compile_error(error, self.definition, self.loader) from None
        memo.put(("compiled", self.variant.key), (self.inputs, cubin, metadata))
        return cubin, metadata

    def check_launch(self, new: dict[str, Any]) -> None:
        old = self.reading.record.metadata
        is_regridded = "grid" in self.flags.shape or new["num_ctas"] != old["num_ctas"]
        for kind in "global", "profile":
            size, align = f"{kind}_scratch_size", f"{kind}_scratch_align"
            needed, provided = new.get(size) or 0, old.get(size) or 0
            if needed > provided or (needed and new[align] > old[align]):
                raise refuse(
                    f"it needs {needed} bytes of {kind} scratch memory for each program, and its "
                    f"launches allocate {provided}; restart the program with the new code"
                )
            if needed and is_regridded:
                raise refuse(
                    f"its launches allocate {kind} scratch memory for the old grid; keep that, or "
                    "restart the program with the new code"
                )
        if new.get("tensordesc_meta") != old.get("tensordesc_meta"):
            raise refuse(
                "it needs its tensor descriptors in another layout than the program makes them in; "
                "restart the program with the new code"
            )

    def shape(self, new: dict[str, Any], can_redirect: bool) -> dict[str, str]:
        """The new launch shape. Empty if the old one suits the new code, or cannot change."""
        old = self.reading.record.metadata
        shape = {part: self.binding.resolve(text) for part, text in self.flags.shape.items()}
        if "args" in shape:
            count = len(runtime_names(self.binding.old))
            scratch = sum(f"{kind}_scratch_size" in old for kind in ["global", "profile"])
            others = [f"arg{count + index}" for index in range(scratch)]
            shape["args"] = ",".join(split_arguments(shape["args"]) + others)
        before, after = old["num_ctas"], new["num_ctas"]
        if before != after or (after > 1 and "grid" in shape):
            # Triton launches a cluster for each program.
            programs = re.sub(r"\bgrid\.x\b", f"(grid.x/{before})", shape.get("grid", ""))
            x, *rest = split_arguments(programs or f"grid.x/{before},grid.y,grid.z")
            shape |= {"grid": ",".join([f"({x})*{after}", *rest]), "cluster": f"{after},1,1"}
        fits = new["num_warps"] == old["num_warps"] and new["shared"] <= old["shared"]
        if not can_redirect and not fits:
            raise refuse(
                f"it needs {new['num_warps']} warps and {new['shared']} bytes of shared memory, "
                f"and an entry jump keeps the {old['num_warps']} and {old['shared']} of its "
                "launches; a redirect can change them, which takes the agent"
            )
        if shape or not fits or (can_redirect and new["shared"] != old["shared"]):
            shape |= {
                "block": str(new["num_warps"] * old["warp_size"]),
                "shared": str(new["shared"]),
            }
        return shape


class Replacer:
    def __init__(self, request: Request, study: Study, reply: Reply) -> None:
        self.request, self.study, self.reply = request, study, reply
        self.command = Flags()
        self.command.add(request.flags)

    def refuse(self, name: str, refusal: Refusal) -> None:
        if refusal.name in ("compile_error", "invalid_params"):
            raise refusal
        verb = "cannot be replaced" if self.request.learns else "is not replaced"
        self.reply.refuse(name, Refusal(refusal.name, f"{name} {verb}: {refusal}"))

    def subjects(self, variants: list[Variant], definitions: list[Definition]) -> list[Variant]:
        """The variants that the file is about, with all that can be learned about them."""
        study, found, lost = self.study, [], []
        settings = flags_for(self.request, definitions[0]).settings
        for variant in variants:
            try:
                study.find(variant)
                study.learn(variant, definitions, settings, quick=True)
                found.append(variant)
            except Refusal as refusal:
                lost.append((variant, refusal))
        for variant, why in lost:
            # A CUDA kernel can have the same name.
            if not found or os.fsencode(os.path.basename(self.request.path)) in variant.image:
                self.refuse(variant.name, why)
        chosen = study.choose(found, definitions)
        if found and not chosen and self.request.is_named:
            raise ambiguity("the program's kernels of that name come from other files", found)
        for variant in chosen:
            study.learn(variant, definitions, settings, quick=False)
        return chosen

    def definition_of(self, variant: Variant, definitions: list[Definition]) -> Definition:
        if len(definitions) == 1:
            return definitions[0]
        if definition := self.study.definition_of(variant, definitions):
            return definition
        lines = ", ".join(str(one.node.lineno) for one in definitions)
        raise Refusal(
            "ambiguous",
            f"the file defines it at the lines {lines}, and nothing tells which the program runs; "
            "give a file that has one of them",
        )

    def job(self, variant: Variant, definition: Definition, flags: Flags) -> Job:
        known = variant.known
        readings = known.readings or [as_stated(definition, known.records[0], flags.settings)]
        jobs = [Job(self.study, variant, one, definition, flags) for one in readings]
        job, *others = sorted(jobs, key=lambda one: len(one.binding.resized))
        if any(other.compilation.ir != job.compilation.ir for other in others):
            constants = [one.binding.new.constants for one in [job, *others]]
            names = [
                name
                for index, name in enumerate(job.binding.new.names)
                if len({values.show(each.get((index,))) for each in constants}) > 1
            ]
            raise refuse(
                f"its old code is the same for several values of {', '.join(names) or 'arguments'} "
                "and the new code is not, and nothing tells which value it has; give that with "
                "--set NAME=VALUE"
            )
        return job

    def warn_of_host_code(self, job: Job) -> None:
        files, path, name = job.variant.files, self.request.path, job.variant.name
        if not self.study.is_from_file(job.variant, [job.definition]):
            if files and not job.is_resident and not self.request.is_named:
                self.reply.warn(f"{name} was compiled from {min(files)}, and is now from {path}")
        elif job.reading.launch_texts and any(same_file(file, path) for file in files):
            for what, texts in launch_texts(job.definition, job.reading).items():
                if texts != job.reading.launch_texts[what] and what not in job.flags.settings:
                    self.reply.warn(
                        f"host code is not applied, so {name} keeps the {what} that the program "
                        f"has; to change it, put '# cudalive: --set {what}=VALUE' above the kernel"
                    )

    def jobs(self, variants: list[Variant], definitions: list[Definition]) -> Iterator[Job]:
        groups: dict[Definition, list[Variant]] = {}
        for variant in variants:
            groups.setdefault(self.definition_of(variant, definitions), []).append(variant)
        for definition, group in groups.items():
            flags = flags_for(self.request, definition)
            if len(group) > 1 and (flags.settings or flags.shape):
                launched = [variant for variant in group if variant.is_launched]
                if len(launched) != 1:
                    raise ambiguity(
                        f"--set and a shape are for one variant, and the program is launching "
                        f"{len(launched) or 'none'} of its {len(group)}",
                        group,
                    )
                group = launched
            for variant in group:
                yield self.job(variant, definition, flags)

    def check_flags(self, jobs: list[Job]) -> None:
        """A command's --set must suit some kernel, and a comment's --set the kernel below it."""
        used = set[str]().union(*(job.used_settings for job in jobs))
        for job in jobs:
            for name in job.flags.settings.keys() - job.used_settings:
                if name not in used or name not in self.command.settings:
                    known = [p.name for p in job.binding.function.params if p.is_constexpr]
                    known += sorted(job.loader.constants) + list(OPTIONS)
                    raise Refusal(
                        "invalid_params",
                        f"{job.variant.name} has no {name}; --set takes {', '.join(known)}",
                    )
        names = sorted({job.variant.name for job in jobs})
        if len(names) > 1 and self.command.shape:
            raise Refusal(
                "ambiguous",
                f"the program runs {', '.join(names)} of this file; name the one that the shape is "
                "for, or state the shape in a cudalive: comment above it",
            )

    def warn_of_strays(self, definitions: list[Definition]) -> None:
        for line in (comment["line"] for comment in self.request.comments):
            if not any(line in definition.comment_lines() for definition in definitions):
                self.reply.warn(
                    f"{os.path.basename(self.request.path)}:{line}: this cudalive: comment is "
                    "above no kernel, and has no effect; put it above a kernel's decorators"
                )

    def finish(self, jobs: list[Job]) -> None:
        """Finishes the compilations, in parallel where they share Triton's global state."""
        for state in dict.fromkeys(job.toolchain.state for job in jobs):
            batch = [job for job in jobs if job.toolchain.state == state]
            batch[0].toolchain.enter()
            with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_THREADS)) as pool:
                results = list(pool.map(functools.partial(Job.finish, memo=self.study.memo), batch))
            for job, (cubin, metadata) in zip(batch, results, strict=True):
                try:
                    job.check_launch(metadata)
                    self.report(job, cubin, metadata)
                except Refusal as refusal:
                    self.refuse(job.variant.name, refusal)

    def report(self, job: Job, cubin: bytes, metadata: dict[str, Any]) -> None:
        kernels, shape = job.variant.kernels, job.shape(metadata, self.request.can_redirect)
        name = None if job.is_resident else f"new{kernels[0]}.cubin"
        if name:
            Path(name).write_bytes(cubin)
        self.reply.compiled.append(
            {"kernels": kernels, "cubin": name, "from": metadata["name"], "shape": shape}
            | {"parameters": runtime_parameters(job.binding.old)}
        )

    def run(self) -> None:
        request, everything = self.request, read_definitions(self.request.path)
        jobs, checked = [], []
        self.warn_of_strays(everything)
        for name, variants in variants_of(request).items():
            definitions = [one for one in everything if one.name == (request.source_name or name)]
            if not definitions and request.is_named:
                names = ", ".join(dict.fromkeys(one.name for one in everything)) or "none"
                raise Refusal(
                    "no_kernel",
                    f"{request.path} has no @triton.jit function {request.source_name or name} "
                    f"(it has {names}); give the name with --from",
                )
            try:
                subjects = self.subjects(variants, definitions) if definitions else []
                jobs += [] if request.learns else list(self.jobs(subjects, definitions))
            except Refusal as refusal:
                self.refuse(name, refusal)
        self.check_flags(jobs)
        for job in jobs:
            try:
                job.check_source()
                self.warn_of_host_code(job)
                checked.append(job)
            except Refusal as refusal:
                self.refuse(job.variant.name, refusal)
        self.finish(checked)


def serve(request: Request, target: Target, cache: str, reply: Reply) -> None:
    remember_installation(Memo(Path(cache)))
    study = Study(request, target, memo_of_process(Path(cache), target))
    Replacer(request, study, reply).run()
