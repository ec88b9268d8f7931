"""A module that has moved since a release still answers to its old path."""

from importlib import import_module

import pytest

from miopen_ir.support.moved import NEW_PATHS


@pytest.mark.parametrize("old", NEW_PATHS)
def test_an_old_path_gives_the_same_module(old):
    if "torch" in old:
        pytest.importorskip("torch")
    assert import_module(old) is import_module(NEW_PATHS[old])
