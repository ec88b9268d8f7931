"""A whole compiled program: the kernels of each step, and the buffers that the steps hand to each other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from miopen_ir.model.plan import Buffer, Function, Launch, Program
from miopen_ir.model.sizes import Sizes, symbols_of
from miopen_ir.support.integers import round_up

if TYPE_CHECKING:
    from numpy.typing import NDArray

ALIGNMENT = 128  # In bytes. No OpenCL device that we know asks for more of a sub-buffer.


def side_by_side(sizes: Iterable[int]) -> tuple[list[int], int]:
    """The aligned offsets of buffers of these sizes in one block, and the block's size."""
    *offsets, total = accumulate((round_up(size, ALIGNMENT) for size in sizes), initial=0)
    return offsets, total


@dataclass(frozen=True)
class Step:
    """One op of a program with all that was fused into it. Steps that are alike share their `program`."""

    program: Program
    buffers: Mapping[str, str]
    """The network's name for each buffer of the program's one function, its scratch included."""
    origins: tuple[str, ...] = ()
    """The ops of the user's program that this step computes."""
    layout: str = ""
    """How its result lies in memory, for people."""

    @property
    def function(self) -> Function:
        return self.program.plan.functions[0]

    @cached_property
    def launches(self) -> list[Launch]:
        """The function's launches, with the network's names for their arguments."""
        own = self.function.launches
        return [replace(launch, args=tuple(self.buffers[name] for name in launch.args)) for launch in own]


@dataclass(frozen=True)
class Network:
    """Steps that run in order. A host supplies each buffer that is neither scratch nor among `constants`."""

    name: str
    buffers: Mapping[str, Buffer]
    constants: Mapping[str, NDArray[Any]]
    steps: Sequence[Step]

    @cached_property
    def whole(self) -> Function:
        """A function with no launches, which has the buffers, the run-time sizes and their conditions."""
        functions = [program.plan.functions[0] for program in self.programs.values()]
        symbols = symbols_of(size for buffer in self.buffers.values() for size in buffer.shape)
        sizes = tuple(sorted(symbols.union(*(function.sizes for function in functions))))
        conditions = tuple(dict.fromkeys(x for function in functions for x in function.conditions))
        return Function(self.name, tuple(self.buffers.values()), (), sizes=sizes, conditions=conditions)

    def at(self, sizes: Sizes) -> Network:
        """The network with a number in place of each formula. Sizes that it cannot take are refused."""
        if not self.whole.sizes:
            return self
        buffers = {buffer.name: buffer for buffer in self.whole.at(sizes).buffers}
        programs = {source: program.at(sizes) for source, program in self.programs.items()}
        steps = [replace(step, program=programs[step.program.source]) for step in self.steps]
        return replace(self, buffers=buffers, steps=steps)

    def without_values(self) -> Network:
        """A copy that knows which buffers are constants, but keeps none of their memory alive."""
        import numpy as np  # The tools start without it.

        return replace(self, constants=dict.fromkeys(self.constants, np.empty(0)))

    @cached_property
    def arena(self) -> Arena:
        return Arena.of(self)

    @property
    def arguments(self) -> list[Buffer]:
        supplied = (buffer for buffer in self.buffers.values() if buffer.role != "scratch")
        return [buffer for buffer in supplied if buffer.name not in self.constants]

    @property
    def programs(self) -> dict[str, Program]:
        """The distinct programs, by their source."""
        return {step.program.source: step.program for step in self.steps}

    def launches(self, prepare: bool) -> Iterator[tuple[Step, Launch]]:
        """Those that run once, before the first run, or else those of every run."""
        for step in self.steps:
            yield from ((step, launch) for launch in step.launches if launch.prepare == prepare)

    @property
    def prepared_buffers(self) -> list[Buffer]:
        """The scratch buffers that the `prepare` launches fill, and that must then be kept."""
        names = {name for _, launch in self.launches(prepare=True) for name in launch.args}
        return [
            buffer for buffer in self.buffers.values() if buffer.name in names and buffer.role == "scratch"
        ]

    @property
    def kept_buffers(self) -> list[Buffer]:
        """The constants and prepared buffers that every run reads, in the order in which it does."""
        fixed = {*self.constants, *(buffer.name for buffer in self.prepared_buffers)}
        names = dict.fromkeys(name for _, launch in self.launches(prepare=False) for name in launch.args)
        return [self.buffers[name] for name in names if name in fixed]


@dataclass(frozen=True)
class Arena:
    """One block of memory for all temporary buffers. Those that are never in use together share bytes."""

    size: int
    offsets: Mapping[str, int]
    lives: Mapping[str, range]
    """The launches, from the first to the last, that use each buffer."""

    @staticmethod
    def of(network: Network, alignment: int = ALIGNMENT) -> Arena:
        """Places the largest buffers first, each in the lowest gap that is free throughout its life."""
        kept = {buffer.name for buffer in network.prepared_buffers}
        lives: dict[str, range] = {}
        for at, (_, launch) in enumerate(network.launches(prepare=False)):
            for name in launch.args:
                if network.buffers[name].role == "scratch" and name not in kept:
                    lives[name] = range(lives[name].start if name in lives else at, at + 1)
        sizes = {name: round_up(network.buffers[name].nbytes, alignment) for name in lives}
        offsets: dict[str, int] = {}
        for name in sorted(lives, key=lambda name: -sizes[name]):
            life, offset = lives[name], 0
            rivals = [
                other
                for other in offsets
                if lives[other].start < life.stop and life.start < lives[other].stop
            ]
            for rival in sorted(rivals, key=offsets.__getitem__):
                if offset + sizes[name] <= offsets[rival]:
                    break
                offset = max(offset, offsets[rival] + sizes[rival])
            offsets[name] = offset
        return Arena(max((offsets[name] + sizes[name] for name in offsets), default=0), offsets, lives)
