import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "write_reference.py"))


@pytest.mark.parametrize("name", SCRIPT["PAGES"])
def test_the_page_is_current(name):
    written = (SCRIPT["DOCS"] / name).read_text(encoding="utf-8")
    assert written == SCRIPT["PAGES"][name](), "run `python scripts/write_reference.py`"
