"""The caller's arrays, and the C statements that connect them to the network's buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from miopen_ir.frontends.program import SourceProgram, TensorSpec
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.network import Network
from miopen_ir.model.plan import Buffer
from miopen_ir.network.export.sizes import CallersSizes

_C_TYPES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class Port:
    """An input or an output. The caller's array is packed, and has the type that the model declares."""

    spec: TensorSpec
    buffer: Buffer

    @property
    def elements(self) -> int:
        return prod(self.buffer.shape)

    @property
    def nbytes(self) -> int:
        return self.elements * self.spec.dtype.itemsize

    @property
    def c_type(self) -> str:
        return _c_type(self.spec.dtype.name, self.spec.dtype.itemsize)

    @property
    def is_staged(self) -> bool:
        """Whether kernels work on a copy, because they want other strides or another type."""
        return self.buffer.strides is not None or self.spec.dtype.itemsize != self.buffer.dtype.itemsize

    def staged_element(self, slot: int) -> str:
        """The copy of the caller's element `i`."""
        buffer, place = self.buffer, "i"
        if buffer.strides is not None:
            terms = [
                f"i / {prod(buffer.shape[axis + 1 :])} % {size} * {stride}"
                for axis, (size, stride) in enumerate(zip(buffer.shape, buffer.strides))
            ]
            place = " + ".join([str(buffer.offset or 0), *terms])
        stored = _c_type(numpy_type(buffer.dtype).name, buffer.dtype.itemsize)
        return f"(({stored} *)table[{slot}].buffer)[{place}]"


def _c_type(numpy_name: str, itemsize: int) -> str:
    """C has no narrow floats, so those go as their bits, and so do booleans."""
    return _C_TYPES.get(numpy_name) or f"{'' if numpy_name.startswith('int') else 'u'}int{8 * itemsize}_t"


@dataclass(frozen=True)
class Ports:
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    sizes: CallersSizes

    @staticmethod
    def of(program: SourceProgram, network: Network, sizes: CallersSizes) -> Ports:
        """The network's arguments are the inputs, and then the outputs that are not inputs as well."""
        arguments = iter(network.arguments)
        inputs = {spec.name: Port(spec, next(arguments)) for spec in program.inputs}
        outputs = [
            inputs[spec.name] if spec.name in program.updated_inputs else Port(spec, next(arguments))
            for spec in program.outputs
        ]
        return Ports(list(inputs.values()), outputs, sizes)

    @property
    def staged(self) -> list[Buffer]:
        return list(dict.fromkeys(port.buffer for port in (*self.inputs, *self.outputs) if port.is_staged))

    def updated_input(self, output: Port) -> int:
        """The position of the input that `output` gives back as it stands afterwards, or -1."""
        return next((index for index, port in enumerate(self.inputs) if port is output), -1)

    def hand_over(self, slots: Mapping[str, int]) -> list[str]:
        """What precedes a run. A statement may return why there cannot be one."""
        lines = []
        for index, port in enumerate(self.inputs):
            slot = slots[port.buffer.name]
            if port.is_staged:
                given = f"((const {port.c_type} *)inputs[{index}])[i]"
                if port.buffer.dtype is DType.I32 and port.spec.dtype.itemsize > DType.I32.itemsize:
                    fault = f'"input {index} must fit into int32, because kernels have no {port.spec.dtype}"'
                    lines.append(self._for_each(port, f"if ({given} != (int32_t){given}) return {fault}"))
                lines.append(self._for_each(port, f"{port.staged_element(slot)} = {given}"))
            else:
                lines.append(f"table[{slot}].buffer = (void *)inputs[{index}];")
        for index, port in enumerate(self.outputs):
            if port.is_staged:
                continue
            if (source := self.updated_input(port)) >= 0 and port.buffer.role != "out":
                copy = f"memcpy(outputs[{index}], inputs[{source}], {self.sizes.spell(port.nbytes)})"
                lines.append(f"if (outputs[{index}] != inputs[{source}]) {copy};")
            lines.append(f"table[{slots[port.buffer.name]}].buffer = outputs[{index}];")
        return lines

    def hand_back(self, slots: Mapping[str, int]) -> list[str]:
        """What follows a run."""
        lines = []
        for index, port in enumerate(self.outputs):
            if port.is_staged:
                computed = port.staged_element(slots[port.buffer.name])
                lines.append(self._for_each(port, f"(({port.c_type} *)outputs[{index}])[i] = {computed}"))
        return lines

    def _for_each(self, port: Port, statement: str) -> str:
        return f"for (long i = 0; i < {self.sizes.spell(port.elements)}; i++) {statement};"
