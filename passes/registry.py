"""Passes by name: this package's, upstream's 2021 names for them, xDSL's, and users' own."""

from __future__ import annotations

import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar, get_type_hints

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec

from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.passes.order import EMIT_PIPELINE, KERNEL_PIPELINE, NAMES_OF_2021
from miopen_ir.passes.pass_text import read_pass, read_pipeline, read_value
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
        """The command line's options, with the group's own wherever the command line leaves one open."""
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
    """Finds passes by name, and makes them from the text of their options.

    Searching the installed packages takes a while, so it is done only for a name that is not ours.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._passes = dict(PASSES)
        self._installed: dict[str, Callable[[], type[ModulePass]]] | None = None

    def load_file(self, path: str) -> None:
        """Add the passes and the dialects that a Python file defines."""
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
        self._add_dialects({item.name: _factory_of(item) for item in defined if isinstance(item, Dialect)})

    def _add_dialects(self, dialects: dict[str, Callable[[], Dialect]]) -> None:
        for name in dialects.keys() - set(self._context.registered_dialect_names):
            self._context.register_dialect(name, dialects[name])

    def find(self, name: str) -> type[ModulePass]:
        if name in self._passes:
            return self._passes[name]
        # Upstream has since renamed its dialect from miopen to rock.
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
        """Make a pass from its name and the `key=value key=value` that follows it on the command line."""
        return self._from_spec(read_pass(name, settings), options)

    def parse_pipeline(self, text: str, options: Options) -> list[ModulePass]:
        """Make the passes of `builtin.module(a, b{key=value})`."""
        return [self._from_spec(spec, options) for spec in read_pipeline(text)]

    def _from_spec(self, spec: ArgSpec, options: Options) -> ModulePass:
        kind = self.find(spec.name)
        known, values = pass_options(kind), {}
        for key, (text,) in spec.parameters.items():
            option = key.replace("-", "_")
            if option not in known:
                listed = ", ".join(known).replace("_", "-") or "none"
                raise ArgumentError(f"-{spec.name} has no option '{key}'; it has {listed}")
            try:
                values[option] = read_value(str(text), known[option])
            except ValueError as error:
                raise ArgumentError(
                    f"the option '{key}' of -{spec.name} must be {error}, not '{text}'"
                ) from None
        return _instantiate(kind, values, options)


class UnknownPassError(ArgumentError):
    def __init__(self, name: str, known: list[str]) -> None:
        self.name, self.known = name, known
        super().__init__(f"unknown pass '{name}'{self.hint([])}")

    def hint(self, flags: list[str]) -> str:
        """A "did you mean" with the nearest name among the passes and `flags`, or "" if none is near."""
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
    """The first paragraph of a pass's docstring, on one line."""
    return " ".join(inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0].split())


def describe_crash(error: Exception, file: str | None = None) -> str:
    """Describe an exception in one line, with the deepest place in `file`, or else the deepest of all."""
    what = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    if isinstance(error, SyntaxError):  # Its own message names the place.
        return what
    frames = list(traceback.extract_tb(error.__traceback__))
    in_file = [frame for frame in frames if file and Path(frame.filename) == Path(file).absolute()]
    deepest = (in_file or frames)[-1]
    return f"{what} ({deepest.filename}, line {deepest.lineno})"


def _factory_of(dialect: Dialect) -> Callable[[], Dialect]:
    return lambda: dialect


def _instantiate(kind: type[ModulePass], values: dict[str, Any], options: Options) -> ModulePass:
    """Make a pass with these values for its options. A field of type `Options` gets `options`."""
    hints = get_type_hints(kind)
    for item in fields(kind):
        has_default = item.default is not MISSING or item.default_factory is not MISSING
        if hints[item.name] is Options:
            # A flag such as --arch beats the pass's own option of the same name.
            from_flags = {name: getattr(options, name) for name in values if getattr(options, name, None)}
            values = values | from_flags | {item.name: options}
        elif item.init and not has_default and item.name not in values:
            raise ArgumentError(f"-{kind.name} needs the option '{item.name.replace('_', '-')}'")
    return kind(**values)
