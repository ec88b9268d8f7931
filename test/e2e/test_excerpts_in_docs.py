"""The output that the manual quotes is what the tools print."""

import re
import shlex
from itertools import pairwise
from pathlib import Path

import pytest

from miopen_ir.tools import explain, gen, opt

DOCS = Path(__file__).parents[2] / "docs"
TOOLS = {"miopen-gen": gen.main, "miopen-opt": opt.main, "miopen-explain": explain.main}


def quotations(page):
    """Each command whose next block is its output, as its words and that block."""
    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (DOCS / page).read_text("utf-8"))
    return [
        (shlex.split(command.replace("\\\n", " ")), quoted)
        for (kind, command), (following, quoted) in pairwise(blocks)
        if kind == "sh" and following in ("mlir", "c", "text")
    ]


@pytest.mark.parametrize(("page", "count"), [("architecture.md", 8), ("fusion.md", 4)])
def test_each_level_has_the_quoted_lines_in_order(page, count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in re.findall(r"(?ms)^cat > (\S+) <<'END'\n(.*?)^END$", (DOCS / page).read_text("utf-8")):
        Path(name).write_text(text)
    levels = quotations(page)
    assert len(levels) == count
    for (tool, *words), excerpt in levels:
        assert TOOLS[tool](words) == 0
        lines = iter(Path(words[-1]).read_text("utf-8").splitlines())
        for quoted in excerpt.splitlines():
            pattern = ".*".join(map(re.escape, quoted.strip().split("...")))
            assert any(re.fullmatch(pattern, line.strip()) for line in lines), f"{words[-1]} lacks: {quoted}"


def test_explain_prints_what_its_page_says(capfd):
    examples = quotations("explain.md")
    assert len(examples) == 2
    for (tool, *words), quoted in examples:
        assert TOOLS[tool](words) == 0
        assert capfd.readouterr().out == quoted
