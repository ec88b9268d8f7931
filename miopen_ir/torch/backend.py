"""`torch.compile(model, backend="miopen_ir")`.

Dynamo captures the Python code as a graph, and AOTAutograd turns that into graphs of ATen ops without side
effects: one for inference, or a forward and a backward one for training. `partition` cuts each into the parts
that the importer can take, and a `PartRunner` compiles and runs each part as `load` would.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any

from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import unset_fake_temporarily

from miopen_ir import runtime
from miopen_ir.api.keywords import make_options
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.torch.importer import Verdict, verdicts
from miopen_ir.frontends.torch.values import traced
from miopen_ir.torch.decompositions import decompositions
from miopen_ir.torch.ops import default_device
from miopen_ir.torch.partition import Part, partitioned, sources
from miopen_ir.torch.parts import PartRunner, log

if TYPE_CHECKING:
    from miopen_ir.runtime import DeviceSpec


@dataclass(frozen=True)
class BackendOptions:
    """The keys of `options` in `torch.compile`."""

    freeze: bool = False
    winograd: bool = True
    device: DeviceSpec = None

    @staticmethod
    def checked(options: Mapping[str, Any]) -> BackendOptions:
        names = [field.name for field in fields(BackendOptions)]
        for name, value in options.items():
            if name not in names:
                raise ArgumentError(f"the backend has no option {name!r}; it has {', '.join(names)}")
            if name != "device" and not isinstance(value, bool):
                raise ArgumentError(f"the option '{name}' must be True or False, but is {value!r}")
        return BackendOptions(**options)


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """The backend. PyTorch finds it through the entry point `torch_dynamo_backends`."""
    chosen = BackendOptions.checked(options or {})
    if mode is not None:
        log.warning("the mode %r is Inductor's, and has no effect on this backend", mode)
    backend = aot_autograd(
        inference_compiler=partial(_compile_inference, chosen),
        fw_compiler=partial(_compile_forward, chosen),
        bw_compiler=partial(_compile_backward, chosen),
        decompositions=decompositions(),
    )
    return backend(module, example_inputs)


def _compile_inference(options: BackendOptions, module: fx.GraphModule, _examples: object) -> Any:
    frozen = _weights(module) if options.freeze else []
    return _compile("inference", module, options, frozen, handed_over=_results(module))


def _compile_forward(options: BackendOptions, module: fx.GraphModule, _examples: object) -> Any:
    if options.freeze:
        log.warning("'freeze' has no effect where gradients are recorded; call the model in torch.no_grad()")
    # The other results are only saved for the backward graph.
    handed_over = _results(module)[: TracingContext.get().fw_metadata.num_forward]
    return _compile("forward", module, options, frozen=[], handed_over=handed_over)


def _compile_backward(options: BackendOptions, module: fx.GraphModule, _examples: object) -> Any:
    return _compile("backward", module, options, frozen=[], handed_over=[])


def _results(module: fx.GraphModule) -> list[Any]:
    return list(module.graph.output_node().args[0])


def _weights(module: fx.GraphModule) -> list[fx.Node]:
    """The inputs that are parameters or buffers, except those that the graph itself updates."""
    metadata = TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    positions = set(metadata.static_input_indices) - set(metadata.mutated_inp_runtime_indices)
    return [inputs[at] for at in positions if isinstance(traced(inputs[at]), Tensor)]


def _compile(
    title: str,
    module: fx.GraphModule,
    options: BackendOptions,
    frozen: Sequence[fx.Node],
    handed_over: Sequence[Any],
) -> Any:
    with unset_fake_temporarily():  # The importer computes with real tensors where values are known.
        found = verdicts(module)
    _log_what_stays(title, found)
    kinds = {node: verdict.kind for node, verdict in found.items()}
    users_tensors = set(sources((x for x in handed_over if isinstance(x, fx.Node)), kinds))

    def runner_for(part: Part) -> Callable[..., Any]:
        device = (
            default_device() if options.device is None else runtime.open_device(options.device, prove=False)
        )
        return PartRunner(part, make_options(winograd=options.winograd), device, set(frozen), users_tensors)

    return make_boxed_func(partitioned(module, kinds, runner_for).forward)


def _log_what_stays(title: str, found: Mapping[fx.Node, Verdict]) -> None:
    """Our own custom ops are not listed. Outside a part, they still run on this library's kernels."""
    counts = Counter(
        (str(node.target), verdict.reason)
        for node, verdict in found.items()
        if verdict.reason
        and node.op == "call_function"
        and getattr(node.target, "namespace", None) != "miopen_ir"
    )
    if counts:
        lines = [f"  {count} x {op}: {reason}" for (op, reason), count in counts.items()]
        log.warning("these ops of the %s graph stay on PyTorch:\n%s", title, "\n".join(lines))
