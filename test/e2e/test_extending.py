"""Follows docs/extending.md in a copy of the source, so that its pass, schedule and chip stay real."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs" / "extending.md").read_text("utf-8")


def blocks(language):
    return [block.splitlines() for block in re.findall(rf"(?ms)^```{language}\n(.*?)^```$", PAGE)]


def test_each_addition_is_one_file_and_one_line(tmp_path):
    for folder in ("miopen_ir", "passes", "codegen", "tools"):
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True)
    for heading, *lines in blocks("py"):
        (tmp_path / heading.removeprefix("# ")).write_text("\n".join(lines))
    for heading, before, added in blocks("diff"):
        path = tmp_path / heading.removeprefix("--- ")
        lines = path.read_text("utf-8").splitlines()
        lines.insert(lines.index(before[1:]) + 1, added[1:])
        path.write_text("\n".join(lines), "utf-8")

    commands = [line.removeprefix("$ ") for block in blocks("console") for line in block]
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": search_path, "PYTHONPATH": str(tmp_path)}
    script = ["bash", "-eu", "-o", "pipefail", "-c", "\n".join(commands)]
    done = subprocess.run(script, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    assert "warning" not in done.stderr
    assert "naive:items=16,split_k=2" in done.stdout
