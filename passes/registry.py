"""Passes by name: this package's, upstream's 2021 names for them, xDSL's, and users' own."""

from __future__ import annotations

import importlib.util
import inspect
import re
import shlex
import sys
import traceback
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.passes.order import EMIT_PIPELINE, KERNEL_PIPELINE, NAMES_OF_2021
from miopen_ir.passes.pipeline import PIPELINE, passes_to_flat, remaining_passes

_OWN = {kind.name: kind for kind in PIPELINE}


@dataclass(frozen=True)
class PassGroup(ModulePass):
    """One name for several passes. `miopen-opt` runs, times and checks them one by one."""

    members: ClassVar[tuple[str, ...]] = ()

    arch: str | None = None
    num_cu: int | None = None
    perf_config: str | None = None
    options: Options = field(default_factory=Options)

    def passes(self, module: ModuleOp) -> list[ModulePass]:
        return [_instantiate(_OWN[name], {}, self._all_options()) for name in self.members]

    def _all_options(self) -> Options:
        unset = [name for name in ("arch", "num_cu", "perf_config") if getattr(self.options, name) is None]
        return replace(self.options, **{name: getattr(self, name) for name in unset})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for member in self.passes(op):
            member.apply(ctx, op)


class KernelPipeline(PassGroup):
    """Runs every pass that the IR still needs, down to the flat level."""

    name = KERNEL_PIPELINE

    def passes(self, module: ModuleOp) -> list[ModulePass]:
        return list(passes_to_flat(module, self._all_options()))


class EmitPipeline(PassGroup):
    """Runs every pass that remains, also those that only get ready to emit. `--emit` starts with this."""

    name = EMIT_PIPELINE

    def passes(self, module: ModuleOp) -> list[ModulePass]:
        return list(remaining_passes(module, self._all_options()))


def _old_name(name: str, members: tuple[str, ...]) -> type[PassGroup]:
    meaning = f"The 2021 name of {' and '.join(f'`-{member}`' for member in members)}."
    return type("OldName", (PassGroup,), {"name": name, "members": members, "__doc__": meaning})


PASSES: dict[str, type[ModulePass]] = {
    **_OWN,
    KernelPipeline.name: KernelPipeline,
    EmitPipeline.name: EmitPipeline,
    **{name: _old_name(name, members) for name, members in NAMES_OF_2021.items()},
}


class PassRegistry:
    """Installed packages are searched only for a name that is not ours, since that takes a while."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._passes = dict(PASSES)
        self._installed: dict[str, Callable[[], type[ModulePass]]] | None = None

    def load_file(self, path: str) -> None:
        """Adds the passes and the dialects that a Python file defines."""
        name = "miopen_ir_plugin_" + re.sub(r"\W", "_", str(Path(path).resolve()))
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None or not Path(path).is_file():
            raise ArgumentError(f"cannot load passes from {path}: it is not a Python file")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            raise ArgumentError(f"cannot load passes from {path}: {describe_crash(error, path)}") from None
        defined = vars(module).values()
        classes = [item for item in defined if isinstance(item, type) and item.__module__ == name]
        passes = [kind for kind in classes if issubclass(kind, ModulePass) and hasattr(kind, "name")]
        if not passes:
            raise ArgumentError(f"{path} defines no pass: a pass is a subclass of ModulePass with a `name`")
        for kind in passes:
            if kind.name in self._passes and self._passes[kind.name].__module__ != name:
                raise ArgumentError(f"{path} defines the pass '{kind.name}', but that name is taken")
            self._passes[kind.name] = kind
        self._add_dialects({item.name: _constant(item) for item in defined if isinstance(item, Dialect)})

    def _add_dialects(self, dialects: dict[str, Callable[[], Dialect]]) -> None:
        for name in dialects.keys() - set(self._context.registered_dialect_names):
            self._context.register_dialect(name, dialects[name])

    def find(self, name: str) -> type[ModulePass]:
        if name in self._passes:
            return self._passes[name]
        if (ours := re.sub("^rock-", "miopen-", name)) in PASSES:
            return PASSES[ours]
        try:
            installed = self._search_installed()
            if name in installed:
                return installed[name]()
        except Exception as error:
            raise ArgumentError(f"cannot load the installed passes: {describe_crash(error)}") from None
        raise UnknownPassError(name, [*self._passes, *installed])

    def _search_installed(self) -> dict[str, Callable[[], type[ModulePass]]]:
        if self._installed is None:
            from xdsl.universe import Universe

            everything = Universe.get_multiverse()
            self._add_dialects(everything.all_dialects)
            self._installed = everything.all_passes
        return self._installed

    def create(self, name: str, settings: str, options: Options) -> ModulePass:
        """`settings` is `key=value key=value`, as after the pass's name on the command line."""
        kind = self.find(name)
        known = pass_options(kind)
        try:
            words = shlex.split(settings)
        except ValueError as error:
            raise ArgumentError(f"cannot read the options of -{name}: {str(error).lower()}") from None
        values = {}
        for key, equals, text in (word.partition("=") for word in words):
            option = key.replace("-", "_")
            if option not in known:
                listed = ", ".join(known).replace("_", "-") or "none"
                raise ArgumentError(f"-{name} has no option '{key}'; it has {listed}")
            try:
                values[option] = _read_value(text if equals else "true", known[option])
            except ValueError as error:
                raise ArgumentError(f"the option '{key}' of -{name} must be {error}, not '{text}'") from None
        return _instantiate(kind, values, options)

    def parse_pipeline(self, text: str, options: Options) -> list[ModulePass]:
        """`builtin.module(a, b{key=value})`. Passes nested in `func.func(...)` run on every function."""
        passes, depth, position = [], 0, 0
        while position < len(text.rstrip()):
            found = _PIPELINE_ITEM.match(text, position)
            if found is None or (found["close"] and not depth):
                raise ArgumentError(f"cannot read the pass pipeline at '{text[position:].strip()[:40]}'")
            depth += bool(found["open"]) - bool(found["close"])
            if found["name"]:
                passes.append(self.create(found["name"], found["settings"] or "", options))
            position = found.end()
        if depth:
            raise ArgumentError("cannot read the pass pipeline: a ')' is missing")
        return passes


_PIPELINE_ITEM = re.compile(
    r"""\s*(?: (?P<open>(?:builtin\.module|func\.func|module|func|any)\s*\()
             | (?: (?P<close>\)) | (?P<name>[\w.-]++)\s*(?:\{(?P<settings>[^{}]*)\})? )
               \s* (?:,|(?=\))|$) )""",
    re.VERBOSE,
)


class UnknownPassError(ArgumentError):
    def __init__(self, name: str, known: list[str]) -> None:
        self.name, self.known = name, known
        super().__init__(f"unknown pass '{name}'{self.hint([])}")

    def hint(self, flags: list[str]) -> str:
        """The nearest name among the passes and these flags."""
        if f"miopen-{self.name}" in self.known:
            return f"; did you mean '-miopen-{self.name}'?"
        close = get_close_matches(self.name[:100], [*self.known, *flags], n=1)
        return f"; did you mean '-{close[0]}'?" if close else ""


def pass_options(kind: type[ModulePass]) -> dict[str, Any]:
    """The types of the fields that the command line can set, by name."""
    hints = get_type_hints(kind)
    return {
        item.name: hints[item.name] for item in fields(kind) if item.init and hints[item.name] is not Options
    }


def summary(kind: type[ModulePass]) -> str:
    return " ".join(inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0].split())


def describe_crash(error: Exception, file: str | None = None) -> str:
    """One line in place of a traceback. It names the deepest frame, within `file` if that has one."""
    frames = list(traceback.extract_tb(error.__traceback__))
    frames = [frame for frame in frames if file and Path(frame.filename) == Path(file).absolute()] or frames
    place = "" if isinstance(error, SyntaxError) else f" ({frames[-1].filename}, line {frames[-1].lineno})"
    return f"{type(error).__name__}{': ' * bool(str(error))}{error}{place}"


def _constant(dialect: Dialect) -> Callable[[], Dialect]:
    return lambda: dialect


def _instantiate(kind: type[ModulePass], values: dict[str, Any], options: Options) -> ModulePass:
    hints = get_type_hints(kind)
    for item in fields(kind):
        if hints[item.name] is Options:
            # --arch and its like beat a pass's option of the same name.
            typed = {name: getattr(options, name) for name in values if getattr(options, name, None)}
            values = values | typed | {item.name: options}
        elif item.init and item.name not in values and item.default is item.default_factory is MISSING:
            raise ArgumentError(f"-{kind.name} needs the option '{item.name.replace('_', '-')}'")
    return kind(**values)


def _read_value(text: str, wanted: Any) -> Any:
    """Raises a ValueError that says what was wanted."""
    origin, parts = get_origin(wanted), [part for part in get_args(wanted) if part is not NoneType]
    if origin in (Union, UnionType):
        return _read_value(text, parts[0])
    if origin is tuple:
        return tuple(_read_value(item, parts[0]) for item in text.split(","))
    if origin is Literal or wanted is bool:
        choices = {str(part): part for part in parts} or {"true": True, "false": False, "1": True, "0": False}
        if text not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return choices[text]
    try:
        return wanted(text) if wanted in (int, float) else text
    except ValueError:
        raise ValueError("a whole number" if wanted is int else "a number") from None
