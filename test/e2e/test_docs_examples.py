"""Runs the `sh` blocks of each page and then its `python` blocks, in one folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") or blocks(page, "sh")],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path):
    script = "\n".join(blocks(page, "python"))
    for package in ("torch", "onnx"):
        if re.search(rf"^import .*\b{package}\b", page.read_text(), re.MULTILINE):
            pytest.importorskip(package)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    shell = ["bash", "-eu", "-c", "\n".join(blocks(page, "sh"))]
    for command in (shell, [sys.executable, "-c", script]):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    targets = re.findall(r"\]\(([^)#\s]+)[^)]*\)", prose) + re.findall(r'src="([^"]+)"', prose)
    assert [target for target in targets if "://" not in target and not (page.parent / target).exists()] == []
