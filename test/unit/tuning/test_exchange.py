"""`miopen-tune --merge` takes whole files of sound records, and nothing of any other."""

import json
from pathlib import Path

import pytest

from miopen_ir.tools import tune
from miopen_ir.tuning.database import Database
from miopen_ir.tuning.exchange import read_records

STORED = Path(__file__).parents[2] / "stored/format-1"


@pytest.mark.parametrize("name", ["records.jsonl", "tuning.db"])
def test_what_the_first_release_stored_is_merged_whole(name, tmp_path):
    assert tune.main(["--merge", str(STORED / name), "--tuning-db", str(tmp_path / "new.db")]) == 0
    assert Database(tmp_path / "new.db").records() == read_records(STORED / name)


@pytest.mark.parametrize("as_database", [False, True])
@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("problem", "banana", "cannot read the problem 'banana'"),
        ("problem", "gemm m=0 n=1 k=1", "cannot read the problem"),
        ("problem", " ", "its 'problem' is empty"),
        ("perf_config", "", "its 'perf_config' is empty"),
        ("perf_config", "banana", "invalid perf_config 'banana'"),
        ("target", "", "its 'target' is empty"),
        ("date", "yesterday", "which is not a date"),
    ],
)
def test_a_senseless_record_is_reported_with_its_place(field, value, message, as_database, tmp_path, capsys):
    good, other, *_ = (STORED / "records.jsonl").read_text().splitlines()
    offered, place = tmp_path / "offered", ":2"
    offered.write_text(f"{good}\n{json.dumps(json.loads(other) | {field: value})}\n")
    if as_database:
        Database(tmp_path / "offered.db").merge(read_records(offered))
        offered, place = tmp_path / "offered.db", ", record 2"
    assert tune.main(["--merge", str(offered), "--tuning-db", str(tmp_path / "new.db")]) == 1
    printed = capsys.readouterr().err
    assert f"{offered}{place}: error: not a tuning record" in printed and message in printed
    assert not (tmp_path / "new.db").exists()
