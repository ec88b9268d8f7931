"""Checks a compiled program against its unfused self, one layer at a time.

NumPy evaluates the program as it was imported, before any pass has rewritten it. Error bounds widen with each
op, and after a few dozen they would pass anything. So once a layer's result on the device has passed, the
evaluation goes on from that result. Each layer is then held to the bound of its own ops, at any depth.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from miopen_ir.dialect import types
from miopen_ir.network.probing import ProbedProgram
from miopen_ir.verification.arrays import Argument, poisoned
from miopen_ir.verification.bounds import Bounded, exactly
from miopen_ir.verification.compare import Tally, Verdict
from miopen_ir.verification.evaluation import Evaluator
from miopen_ir.verification.reference import Array, float_info
from miopen_ir.verification.signature import Parameter, parameters_of

_COMPARED_WITH = "NumPy's evaluation of the unfused program, layer by layer"
# The probed copy may get other tiles in a few layers, and so round differently from the program itself. An
# output may differ by this share of its largest element, or by so many roundings of the narrowest float type.
_DRIFT_SHARE = 1e-4
_DRIFT_ROUNDINGS = 4


@dataclass(frozen=True)
class ModelVerdict(Verdict):
    """`layer` names the source ops of the first layer that differs. It is None if no one layer does."""

    layer: str | None = None


def check_layers(
    probed: ProbedProgram,
    inputs: Mapping[str, Array],
    probed_outputs: Sequence[Array],
    outputs: Sequence[Array],
    winograd: bool,
) -> ModelVerdict:
    """Judge what the probed copy and the program itself gave for `inputs`."""
    verdicts = []
    with probed.locating():
        for layer, verdict in _verdicts(probed, inputs, probed_outputs, outputs, winograd):
            if not verdict.ok:
                return ModelVerdict(
                    False, verdict.error, verdict.limit, verdict.message, _COMPARED_WITH, layer=layer
                )
            verdicts.append(verdict)
    closest = max(verdicts, key=lambda each: each.error / (each.limit or 1), default=Verdict(True, 0, 0))
    caveat = next((verdict.caveat for verdict in verdicts if verdict.caveat), "")
    return ModelVerdict(True, closest.error, closest.limit, "", _COMPARED_WITH, caveat)


def _verdicts(
    probed: ProbedProgram,
    inputs: Mapping[str, Array],
    probed_outputs: Sequence[Array],
    outputs: Sequence[Array],
    winograd: bool,
) -> Iterator[tuple[str | None, Verdict]]:
    """A verdict for each layer in turn, with its name, and then two for each output."""
    parameters = parameters_of(probed.unfused)
    positions = _input_positions(probed, parameters)
    arrays = {position: inputs[name] for name, position in positions.items()}
    evaluator = Evaluator(probed.unfused, [_argument(x, arrays.get(at)) for at, x in enumerate(parameters)])
    on_device = zip(probed.layers, probed_outputs[len(outputs) :], strict=True)
    probes = {layer.result: (layer, array.transpose(np.argsort(layer.order))) for layer, array in on_device}
    for op in probed.unfused.body.block.ops:
        evaluator.run(op, winograd)
        for layer, got in (probes[value] for value in op.results if value in probes):
            lead = f"the first layer that differs is {layer.name}"
            yield layer.name, _compare("result", got, evaluator.tensors[layer.result], lead)
            evaluator.tensors[layer.result] = Bounded(got.astype(np.float64), np.broadcast_to(0.0, got.shape))

    after, share = evaluator.buffers(), _drift_share(probed)
    returned = (position for position, parameter in enumerate(parameters) if parameter.is_result)
    for spec, in_copy, own in zip(probed.outputs, probed_outputs, outputs):
        position = positions[spec.name] if spec.name in probed.updated_inputs else next(returned)
        values, slack, _ = map(parameters[position].view, after[position])
        yield None, _compare(spec.name, in_copy, Bounded(values, slack), "an output differs")
        lead = "every layer is right in a run that keeps their results, but an ordinary run differs"
        yield None, _compare(spec.name, own, _drifting(in_copy, slack, share), lead)


def _input_positions(probed: ProbedProgram, parameters: Sequence[Parameter]) -> dict[str, int]:
    """Which parameter each input is. A scalar that was compiled in is still a parameter, but no input."""
    positions = [at for at, parameter in enumerate(parameters) if not parameter.is_result]
    if len(positions) > len(probed.inputs):
        positions = [at for at in positions if not parameters[at].is_scalar]
    return dict(zip((spec.name for spec in probed.inputs), positions, strict=True))


def _argument(parameter: Parameter, array: Array | None) -> Argument:
    if parameter.is_scalar:
        return 0 if array is None else float(array)
    return poisoned(parameter.dtype, parameter.elements) if array is None else parameter.buffer_holding(array)


def _compare(name: str, got: Array, expected: Bounded, lead: str) -> Verdict:
    tally = Tally()
    tally.add_array(name, got, expected, np.ones(got.shape, bool))
    found = tally.verdict()
    return Verdict(found.ok, found.error, found.limit, f"{lead}: {found.message}", caveat=found.caveat)


def _drift_share(probed: ProbedProgram) -> float:
    dtypes = {types.dtype_of(layer.result) for layer in probed.layers}
    roundings = [float(float_info(dtype).eps) for dtype in dtypes if not dtype.is_integer]
    return max(_DRIFT_SHARE, _DRIFT_ROUNDINGS * max(roundings, default=0))


def _drifting(output: Array, slack: Array, share: float) -> Bounded:
    """The range in which another correct run's output lies. Each of the two runs may use up the slack."""
    values = exactly(output).values
    is_whole = output.dtype.kind in "biu"
    drift = 0 if is_whole else share * np.abs(values[np.isfinite(values)]).max(initial=0)
    return Bounded(values, 2 * slack + drift)
