"""Cuts a traced graph into parts that we compile, with the ops that stay on PyTorch between them.

Each node gets a stage. PyTorch runs the even stages, each odd stage is one part, and a node goes to the first
stage of its kind that comes after its operands. That gives as few parts as there can be.

A view or a known value has no stage. It is repeated wherever it is used, because it costs nothing there,
whereas handing it from one stage to another would take a copy.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

from torch import fx

from miopen_ir.frontends.torch.importer import Kind, is_random
from miopen_ir.frontends.torch.values import is_size_symbol, symbols_in, traced

Kinds = Mapping[fx.Node, Kind]


@dataclass(frozen=True)
class Part:
    module: fx.GraphModule
    inputs: Sequence[fx.Node]
    """The nodes of the whole graph that the part takes. Its placeholders are in the same order."""
    outputs: Sequence[fx.Node]


def partitioned(
    module: fx.GraphModule, kinds: Kinds, runner_for: Callable[[Part], Callable[..., Any]]
) -> fx.GraphModule:
    """The graph with each part replaced by one call of its runner, which returns a list of tensors."""
    stages = _stages(module.graph, kinds)
    by_stage = defaultdict(list)
    needed_later: set[fx.Node] = set()
    for node, stage in stages.items():
        by_stage[stage].append(node)
        needed_later.update(
            source for source in sources(node.all_input_nodes, kinds) if stages[source] < stage
        )

    whole = _Copy()
    for stage, nodes in sorted(by_stage.items()):
        if stage % 2 == 0:
            for node in nodes:
                whole.add(node)
        elif outputs := [node for node in nodes if node in needed_later]:
            part = _part(module, kinds, nodes, outputs)
            call = whole.graph.call_function(runner_for(part), tuple(map(whole.add, part.inputs)))
            for index, node in enumerate(outputs):
                whole.copies[node] = whole.graph.call_function(getitem, (call, index))
    return fx.GraphModule(module, whole.graph)


def sources(nodes: Iterable[fx.Node], kinds: Kinds) -> list[fx.Node]:
    """The nodes, with each free one replaced by the nodes that it is made from."""
    seen: dict[fx.Node, None] = {}
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        if node not in seen and kinds[node] is Kind.FREE:
            pending += reversed(node.all_input_nodes)
        seen[node] = None
    return [node for node in seen if kinds[node] is not Kind.FREE]


def _stages(graph: fx.Graph, kinds: Kinds) -> dict[fx.Node, int]:
    stages: dict[fx.Node, int] = {}
    latest_effect = 0
    for node in graph.nodes:
        if kinds[node] is Kind.FREE:
            continue
        earlier = stages if node.op == "output" else sources(node.all_input_nodes, kinds)
        stage = max((stages[other] for other in earlier), default=0)
        # Random ops keep their order, so that a seed gives the numbers that it gives in eager mode.
        has_effect = node.op == "call_function" and (is_random(node) or node.is_impure())
        if has_effect:
            stage = max(stage, latest_effect)
        if (stage % 2 == 1) != (kinds[node] is Kind.COMPILED):
            stage += 1
        if has_effect:
            latest_effect = stage
        stages[node] = stage
    return stages


class _Copy:
    """A new graph that gets copies of nodes, and of the free nodes that those need."""

    def __init__(self) -> None:
        self.graph = fx.Graph()
        self.copies: dict[fx.Node, fx.Node] = {}

    def add(self, node: fx.Node) -> fx.Node:
        if node not in self.copies:
            self.copies[node] = self.graph.node_copy(node, self.add)
        return self.copies[node]


def _part(module: fx.GraphModule, kinds: Kinds, nodes: Sequence[fx.Node], outputs: list[fx.Node]) -> Part:
    own = set(nodes)
    operands = sources((operand for node in nodes for operand in node.all_input_nodes), kinds)
    inputs = [node for node in operands if node not in own]
    # With the symbols that its tensors' sizes are made of, a part knows how those sizes are related.
    symbols = {name for node in inputs for name in symbols_in(getattr(traced(node), "shape", traced(node)))}
    numbers = [x for x in module.graph.find_nodes(op="placeholder") if is_size_symbol(traced(x))]
    inputs += [node for node in numbers if str(traced(node)) in symbols and node not in inputs]
    part = _Copy()
    for node in inputs:
        part.copies[node] = part.graph.placeholder(node.name)
        part.copies[node].meta = node.meta
    for node in nodes:
        part.add(node)
    part.graph.output([part.copies[node] for node in outputs])
    return Part(fx.GraphModule(module, part.graph), inputs, outputs)
