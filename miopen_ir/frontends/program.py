"""What every front end gives: a user's program that has been read, and can be built as IR for given sizes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class TensorSpec:
    """An input or an output of a program. A string in `shape` names a size that is known only at run time."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class Specialization:
    """What one compilation takes as given."""

    shapes: Mapping[str, tuple[int, ...]]
    """The shape of each input that becomes an argument, in their order. It may have run-time sizes."""
    values: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """The value of each input that is compiled in."""


class SourceProgram(ABC):
    """A program that a front end has read. Reading it refuses, by name, all ops that cannot be compiled."""

    name: str
    inputs: Sequence[TensorSpec]
    """The inputs that a run must supply."""
    outputs: Sequence[TensorSpec]
    optional_inputs: Sequence[TensorSpec] = ()
    """Inputs that have a default. One that a run leaves out is a constant."""
    compiled_in: frozenset[str] = frozenset()
    """The inputs whose values decide shapes, such as the target of a reshape. They cannot be arguments."""
    updated_inputs: frozenset[str] = frozenset()
    """Inputs that are also outputs, as they stand after a run. The function does not return these."""
    has_gpu_tiles: bool = False
    """The program fixes the tiles of some kernel, and they are a GPU's."""
    data_files: Sequence[str] = ()
    """The other files that the program's own file refers to."""
    digest: str | None = None
    """A hash of all that the program was read from. Without one, its compiled network is not cached."""

    def forget(self) -> None:  # noqa: B027
        """Frees whatever memory a later `build` can do without."""

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Gives each `IRError` that is raised inside its place in the user's program."""
        yield

    @abstractmethod
    def build(self, given: Specialization) -> ModuleOp:
        """A new module with one function, in which every size is a number or a formula in those of `given`.

        The function takes the inputs in `given.shapes`, and returns the outputs in order. Booleans have
        the type i8 there, and a constant output of a type that kernels lack has the nearest one they have.
        """
