"""miopen-explain, from its three kinds of input to its text and its picture."""

import random
import re
import shlex
from math import prod
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from random_indices import PADDING, random_view

from miopen_ir.compiler import problem_ir
from miopen_ir.explain import padding
from miopen_ir.explain.chain import Chain
from miopen_ir.explain.picture import draw
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.problem import ConvProblem
from miopen_ir.tools.explain import main

DOCS = Path(__file__).parents[3] / "docs"
CHAIN = "[c:2, h:5] | pad h 1 1 | embed h -> y:3*1, ho:5*1 | merge k = c, y"
CONV = "conv -n 1 -c 1 -H 4 -W 5 -k 4 -y 3 -x 3 -p 1 -q 1 -F 1"
TILES = "cpu:lanes=8,rows=4,vectors=1,m_per_block=4,n_per_block=24,k_per_block=5"
CONFIG = ["--conv-config", CONV, "--arch", "cpu", "--perf_config", TILES]
LONE_TRANSFORM = """
func.func @f(%a: memref<3xf32, strided<[2], offset: 5>>) {
  %0 = miopen.transform %a by [#miopen.transform_map<affine_map<(d0) -> (d0 - 1)>
      by [<Pad{1, 0} ["NAME"] at [0] -> ["h"] at [0]>] bounds = [4] -> [3]>]
      : memref<3xf32, strided<[2], offset: 5>> to memref<4xf32>
  return
}
"""


@pytest.fixture
def explain(capfd):
    def run(*words, status=0):
        try:
            found = main([*map(str, words)])
        except SystemExit as stop:
            found = stop.code
        out, err = capfd.readouterr()
        assert found == status, err
        return re.sub(" +", " ", out) if status == 0 else err

    return run


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind("{*}text")]


def test_a_chain(explain):
    assert explain(CHAIN).splitlines()[-5:] == [
        " address (k floordiv 3) * 5 + k mod 3 + ho - 1",
        " check 0 <= k mod 3 + ho - 1 < 5",
        " from layer 1, Pad of h; fails for 13.33%",
        " vector k: 1 (3 with masks), ho: 1 (5 with masks)",
        " padding 13.33% of the elements",
    ]


@pytest.mark.parametrize(
    ("chain", "line"),
    [
        ("[h:8] | slice h 2 6", "address h + 2"),
        ("[h:8] | embed h -> y:3*-2, o:2*1 + 4", "address o - y * 2 + 4"),
        ("[h:8] | embed h -> y:3*4", "from layer 1, Embed of h; fails for 33.33%"),
        ("[h:6, w:4] | unmerge h -> a:2, b:3; w -> c:2, d:2", "layer 1 [a:2, b:3, c:2, d:2]"),
        ("[h:6, w:4] | merge x = w; y = h", "vector x: 4, y: 1"),
        ("[h:6, w:4] | merge n = h, w | add g:3", "vector g: 1, n: 24"),
        ("[h:3*-10, w:4*2]", "address -h * 10 + w * 2 + 20"),
        ("[h:8] | pad h 4 4", "vector h: 4 (16 with masks)"),
        ("[h:8] | pad h 1 1 | slice h 1 9", "check none"),
        ("# a comment\n[pad:2, höhe:1]\n | pad pad 0 2", "padding 50% of the elements"),
        ("[h:1000000000000] | pad h 0 3000000000000", "padding about 7"),
    ],
)
def test_each_step(explain, chain, line):
    assert f" {line}" in explain(chain)


def test_random_chains_agree_with_numpy():
    rng = random.Random(0)
    for _ in range(120):
        view, model = random_view(rng, rng.randint(0, 6))
        names, shape = zip(*view.base)
        chain = Chain.of_buffer("x", names, shape, packed_strides(shape), 0)
        for layer in view.layers:
            chain = chain.under(layer)
        share = padding.failing_share(chain.access.checks)
        assert share.exact and share.fraction == pytest.approx(np.mean(model == PADDING))
        point = tuple(map(rng.randrange, model.shape))
        *_, (level, coordinates) = chain.follow(point)
        inside = all(0 <= at < size for at, size in zip(coordinates, level.shape))
        assert (np.ravel_multi_index(coordinates, shape) if inside else PADDING) == model[point]
        for dim, variable in enumerate(chain.top.variables):
            vectors = np.moveaxis(model, dim, -1).reshape(-1, chain.longest_vector(variable))
            vectors = vectors[(vectors != PADDING).any(1)]
            assert np.all(vectors != PADDING) and np.all(np.diff(vectors) == 1)
        if prod(model.shape) <= 64:
            cells = ["·" if at == PADDING else str(at) for at in model.flat]
            drawn = ElementTree.fromstring(draw(chain)).iterfind(
                "{*}text[@text-anchor='middle'][@font-size='12']"
            )
            assert [cell.text for cell in drawn] == cells


def test_at_ends_at_an_element_or_in_padding(explain):
    assert explain(CHAIN, "--at", "4,2").endswith(" buffer c = 1, h = 2\n element 7\n")
    assert explain(CHAIN, "--at", "k=3").endswith(" padding h = -1 is outside 0 to 4\n")
    both = explain(*CONFIG, "--at", "gemmN=21")
    assert re.findall(r"view \d: (\w+)", both) == ["input", "output"]
    assert both.count("padding gemmN = 21 is outside 0 to 19") == 2


def test_a_convolutions_padding(explain):
    # Along the height 10 of 12 taps meet the image, and along the width 13 of 15.
    assert f"padding: {100 - 100 * 130 / 240:.4g}% of this GEMM's" in explain(*CONFIG)
    assert "whole tiles: 25% of" in explain(*CONFIG)
    assert f"padding: {100 - 100 * 130 / 180:.4g}% of this GEMM's" in explain(*CONFIG, "--level", "gemm")


def test_a_sampled_share_says_so_and_is_close(explain, monkeypatch):
    monkeypatch.setattr(padding, "MAX_COUNTED", 10)
    assert float(re.search(r"padding: about (.*)% of this", explain(*CONFIG))[1]) == pytest.approx(
        45.83, abs=0.4
    )


def test_winograd_wastes_only_what_fills_its_blocks(explain):
    """Its 2 x 3 tiles fill 6 of 8 lanes."""
    tiles = "winograd:lanes=8,rows=4,vectors=1,m_per_block=4,n_per_block=8,k_per_block=1,tile=2"
    text = explain(*CONFIG[:-1], tiles)
    assert "G = 16, M = 4, N = 8, K = 1" in text and "padding: 25% of this GEMM's" in text


def test_a_gemm_command_is_padded_to_its_tiles(explain):
    text = explain("--conv-config", "gemm -m 4 -n 12 -k 5", *CONFIG[2:], "--perf_config", "64,16,16,5,2,2")
    assert f"padding: {100 - 100 * 4 * 12 / 16**2:.4g}% of this GEMM's" in text


def test_each_phase_of_backward_data_is_shown(explain):
    text = explain(
        "--conv-config", CONV.replace("-F 1", "-F 2 -u 2 -v 2"), "--view", "output", "--level", "gemm"
    )
    assert text.count("miopen.gemm in") == text.count(": output, as B") == 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_read_like_the_command_line(explain, tmp_path, encoding):
    sizes = {"input_size": (4, 5), "filter_size": (3, 3), "padding": ((1, 1), (1, 1))}
    module = problem_ir(ConvProblem(batch=1, in_channels=1, out_channels=4, **sizes))
    for text, typed in ((module, CONFIG), (f"# größe\n{CHAIN}\n", [CHAIN])):
        (tmp_path / "in").write_text(text, encoding, newline="\r\n")
        assert explain(tmp_path / "in", *CONFIG[2:]) == explain(*typed)


def test_a_name_stays_text(explain, tmp_path):
    (tmp_path / "in.mlir").write_text(LONE_TRANSFORM.replace("NAME", r"<b>&\1B"))
    text = explain(tmp_path / "in.mlir", "--svg", tmp_path / "out.svg")
    assert r'address "<b>&\u001b" * 2 + 3' in text
    assert r'"<b>&\u001b":4' in texts((tmp_path / "out.svg").read_text("utf-8"))


def test_a_large_view_is_drawn_without_its_cells(explain):
    found = texts(explain("[h:100000, w:100000] | pad h 1 1", "--svg", "-"))
    assert "h:100002" in found and "Cells are drawn for up to 64 rows and columns." in found


def test_the_picture_in_the_docs_is_current(explain, tmp_path, monkeypatch):
    command = re.search(
        r"miopen-explain((?:.*\\\n)*.*--svg chain\.svg)", (DOCS / "explain.md").read_text("utf-8")
    )
    monkeypatch.chdir(tmp_path)
    explain(*shlex.split(command[1].replace("\\\n", " ")))
    assert Path("chain.svg").read_text("utf-8") == (DOCS / "chain.svg").read_text("utf-8")


TANGLE = "[a:2, b:3, c:5]" + " | merge k = c, b, a | unmerge k -> a:2, b:3, c:5" * 30


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["[c:2] | pod"], "<chain>:1:9: error: expected 'add' or 'embed' or"),
        (["[c:2] | pad c 1"], "1:16: error: expected a number, but found the end"),
        (["[c:2] | pad h 1 1"], "1:9: error: no dimension is named 'h'; there are c"),
        (["[c:2, c:3]"], "'c' is named twice"),
        (["[c:0]"], "must be at least 1"),
        (["[c:6] | unmerge c -> a:2, b:4"], "should be [8], but are [6]"),
        ([f"[c:{'9' * 5000}]"], "may have 18 digits"),
        (["[a:9999999999, b:9999999999]"], "reaches 2**62"),
        (["[c:2]" + " | pad c 0 0" * 65], "may have 64 steps"),
        (["[c:2]" + " " * 20000], "may have 16384 characters"),
        (["[" + ",".join(f"d{dim}:1" for dim in range(33)) + "]"], "may have 32 dimensions, not 33"),
        ([TANGLE], "grow beyond 10000 characters"),
        ([CHAIN, "--at", "6,0"], "puts k at 6, outside the view [k:6, ho:5]"),
        ([CHAIN, "--at", "1"], "gives 1 coordinates"),
        ([CHAIN, "--at", "h=1"], "names 'h'"),
        ([*CONFIG, "--view", "bias"], "up to 3, or one of filter, input, output"),
        (["no-such-file.mlir"], "no-such-file.mlir"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_refusals(explain, words, message):
    assert message in explain(*words, status=1)


@pytest.mark.parametrize(
    "words", [[], [CHAIN, *CONFIG], [CHAIN, "--at", "k=1,2"], [CHAIN, "--at", "k=1,k=2"]]
)
def test_wrong_calls(explain, words):
    assert "miopen-explain: error: " in explain(*words, status=2)


def test_the_input_is_not_overwritten(explain, tmp_path):
    (tmp_path / "in").write_text(CHAIN)
    assert "overwrite" in explain(tmp_path / "in", "--svg", tmp_path / "in", status=2)
    assert (tmp_path / "in").read_text() == CHAIN


def test_a_mutated_chain_gives_a_result_or_a_located_error(capfd):
    rng, words = (
        random.Random(0),
        re.findall(r"\w+|->|\S", CHAIN + " | slice k 1 4 | add g:2 | unmerge g -> u:2"),
    )
    statuses = set()
    for _ in range(200):
        mutated = list(words)
        at = rng.randrange(1, len(words))
        mutated[at : at + rng.randint(0, 2)] = rng.sample(
            [*words, "0", "-1", "99999999999", "\0"], rng.randint(0, 1)
        )
        status = main([" ".join(mutated)])
        assert re.match(r"<chain>:1:\d+: error: " if status else "$", capfd.readouterr().err), mutated
        statuses.add(status)
    assert statuses == {0, 1}
