"""What users stored with a release opens, whole, in every later one. Never rewrite a file in test/stored."""

import json
import shutil
from pathlib import Path

import pytest

from miopen_ir import Plan
from miopen_ir.tools import gen, opt
from miopen_ir.tuning.database import Database
from miopen_ir.tuning.exchange import read_records

STORED = Path(__file__).parents[1] / "stored" / "format-1"
PLAN_2 = STORED.with_name("plan-2") / "plan.json"
# One record for each kind of parameters. Their device and times are placeholders.
RECORDS = [
    (
        "conv -n 2 -c 32 -k 32 -H 12 -W 12 -y 1 -x 1 -F 1 --in_layout NHWC --bias 1",
        "cpu",
        "cpu:lanes=8,rows=4,vectors=3,m_per_block=16,n_per_block=72,k_per_block=16,a=prepack,c=block,prefetch=b",
    ),
    (
        "conv -n 2 -c 32 -k 32 -H 12 -W 12 -p 1 -q 1 -F 2",
        "cpu",
        "winograd:lanes=8,vector=m,rows=5,vectors=2,m_per_block=16,n_per_block=5,k_per_block=32,tile=4",
    ),
    ("conv -n 2 -c 8 -k 8 -g 8 -H 12 -W 12 -F 2", "cpu", "direct:lanes=4,vector=n,n=12,repeat=3,unroll=1"),
    ("convfp16 -n 2 -c 32 -k 16 -H 12 -W 12 -u 2 -v 2 -F 4", "gpu", "v2:256,64,64,4,4,4,3"),
]


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "stored"))


def test_a_database_and_its_export_keep_every_row(stored):
    database = Database(stored / "tuning.db")
    records = database.records()
    assert set(records) == set(read_records(stored / "records.jsonl"))
    assert [(record.perf_config, record.speedup) for record in records] == [(r[2], 2) for r in RECORDS]
    for record in records:
        history = database.histories(record.key.problem, record.key.options)[record.key]
        assert [trial.outcome for trial in history.trials] == ["slow", "won"]
        assert (history.result.tried, history.result.perf_config) == (2, record.perf_config)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["tuning.db", "records.jsonl"])
@pytest.mark.parametrize(("command", "arch", "perf_config"), RECORDS)
def test_a_record_still_applies_to_its_problem(stored, name, command, arch, perf_config, capsys):
    flags = ["--conv-config", command, "--arch", arch, "--tuning-db", str(stored / name), "--emit=plan"]
    assert gen.main(flags) == 0
    (function,) = json.loads(capsys.readouterr().out)["functions"]
    assert (function["perf_config"], function["tuned"]) == (perf_config, True)


@pytest.mark.parametrize("path", [STORED / "plan.json", PLAN_2])
def test_a_plan_keeps_every_field(path):
    text = path.read_text("utf-8")
    assert json.loads(Plan.from_json(text).to_json()) == json.loads(text)


def test_a_plan_of_version_2_gives_buffers_and_grids_at_any_size():
    (general,) = Plan.from_json(PLAN_2.read_text("utf-8")).functions
    function = general.at({"n": 3, "h": 9, "w": 20})
    shapes = {buffer.name: buffer.shape for buffer in function.buffers}
    assert (shapes["input"], shapes["output"]) == ((3, 1, 8, 9, 20), (3, 1, 4, 4, 9))
    assert function.launches[-1].global_size == (7 * 16,)  # 108 pixels take seven tiles of 16.
    assert sorted(function.launches[-1].sizes) == [3, 9, 20]
    assert not general.accepts({"n": 3, "h": 2, "w": 20})
    assert not general.accepts({"n": 2**10, "h": 2**10, "w": 2**10})


@pytest.mark.filterwarnings("error")
def test_a_record_of_a_fused_layer_still_applies_to_its_program(capsys):
    folder = STORED.with_name("layer-records-1")
    flags = ["--arch", "cpu", "--tuning-db", str(folder / "records.jsonl"), "--emit=plan"]
    assert opt.main([str(folder / "block.mlir"), *flags]) == 0
    (function,) = json.loads(capsys.readouterr().out)["functions"]
    (record,) = read_records(folder / "records.jsonl")
    assert (function["perf_config"], function["tuned"]) == (record.perf_config, True)
