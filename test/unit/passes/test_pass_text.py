import pytest

from miopen_ir.errors import ArgumentError
from miopen_ir.passes.pass_text import read_pipeline


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("", []),
        (" builtin.module( ) ", []),
        ("a,b,", [("a", {}), ("b", {})]),
        ("any (func.func(a), func(), module(\n  my.pass ,b {} ) )", [("a", {}), ("my.pass", {}), ("b", {})]),
        ("a{arch=cpu:avx2 num-cu=4}, b", [("a", {"arch": "cpu:avx2", "num-cu": "4"}), ("b", {})]),
        ("a { tiles=cpu:lanes=8,rows=4  loud }", [("a", {"tiles": "cpu:lanes=8,rows=4", "loud": "true"})]),
        ("a{x='b \"c\" (é' y=1.5e-3 z=}", [("a", {"x": 'b "c" (é', "y": "1.5e-3", "z": ""})]),
        (r'a{path="C:\\dir.d" name=func(x)}', [("a", {"path": r"C:\dir.d", "name": "func(x)"})]),
    ],
)
def test_spellings(text, passes):
    found = read_pipeline(text)
    assert [
        (spec.name, {key: value for key, (value,) in spec.parameters.items()}) for spec in found
    ] == passes


@pytest.mark.parametrize(
    "text", ["a b", "a)", "func(a", "func(a) b", "other(a)", "a{b", "a{b='c}", "{a}", "a{}{}"]
)
def test_refusals(text):
    with pytest.raises(ArgumentError, match="cannot read"):
        read_pipeline(text)
