"""Shell scripts. Bash itself, with a driver that only prints its words, says what a script would run."""

import shutil
import subprocess

import pytest

from miopen_ir.errors import ArgumentError
from miopen_ir.workloads import read_workload
from miopen_ir.workloads.shell import script as script_module

RUN = "MIOpenDriver conv -F 1"


@pytest.fixture
def read(tmp_path):
    def read(text, **defines):
        (tmp_path / "s.sh").write_text(text)
        return read_workload(tmp_path / "s.sh", defines)

    return read


def batches(workload):
    return [entry.problem.batch for entry in workload.entries for _ in range(entry.count)]


SCRIPTS = [
    f'bs=${{1:-8}}; export k="16"\n{RUN} -n $bs -k "${{k}}" \\\n -c 4 -$ 0 -# 1 # -n 3',
    'D="MIOpenDriver conv"; A="-F 1"; A+=" -n 2"; X=1 $D $A\neval "$D $A -k 5"; echo "$D -n 9" >/dev/null',
    f'n=3\nif [ -z "$n" ]; then {RUN}\nelif [[ $n -gt 2 && $n != 4* ]]\nthen {RUN} -n 2; else :; fi',
    f'if [ ! -z $a ] && [ ! -z $b ]; then c="-U $a"; fi; {RUN} $c; if [ $a = 1 ]; then {RUN} -n 2; fi',
    f"for n in 1 {{2..6..2}} $(seq 7 8); do for k in {{4,8}}\ndo {RUN} -n $n -k $((k*n + 7/2)); done; done",
    f"for ((i = 1; i <= 8; i *= 2)); do [ $i -eq 2 ] && continue; {RUN} -n $i; done",
    f"i=1; while [ $i -lt 9 ]; do {RUN} -n $i; ((i++)); test $i = 4 && break; done",
    f'L=("-n 1 -k 2" #\n "-n 3"); L+=("-n 4"); for l in "${{L[@]}}"; do {RUN} $l; done; {RUN} -n ${{#L[@]}}',
    f'n=7\nrun() {{\n local n=$1; shift\n {RUN} -n $n "$@"\n}}\nfunction no {{ {RUN}; }}\nrun 2 -k 3; run $n',
    't=half\ncase "$t" in\n f*) p=conv ;;\n x | h*) p=convfp16\n ;;\n *) p=gemm\nesac\nMIOpenDriver $p -F 1',
    f'for s in "1 2" "3 4"; do set -- $s; {RUN} -n $1 -k $2; done; (n=5); {RUN} -n ${{n:-6}}',
    f"cat >/dev/null <<EOF\n{RUN} -n 9 it's\nEOF\ncd . && {RUN} -n 1 2>&1 | cat || exit 1\nexit\n{RUN} -n 2",
    f'out=$({RUN} -n 4); echo "$out" | cat; echo done fi >/dev/null; false || {{ {RUN} -n 5; }}',
]


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_gives_what_bash_would_run(tmp_path, read, script):
    driver = 'MIOpenDriver() { echo "$@"; }\n'
    ran = subprocess.run(["bash", "-c", driver + script], capture_output=True, text=True, cwd=tmp_path)
    (tmp_path / "ran").write_text(ran.stdout)
    expected, found = read_workload(tmp_path / "ran"), read("#!/bin/bash\n" + script)
    assert expected.entries
    assert (found.broken, expected.broken) == ([], [])
    assert [(e.text, e.count) for e in found.entries] == [(e.text, e.count) for e in expected.entries]


def test_a_definition_beats_the_script(read):
    script = f"[ $# -lt 1 ] && exit 1\nbs=$1\n{RUN} -n $bs\nbs=3\nfor k in 1 2; do {RUN} -n $bs -k $k; done"
    assert batches(read(script, bs="8")) == [8, 8, 8]
    assert batches(read(script, bs="8", k="5")) == [8, 8]
    assert batches(read(script, **{"1": "5"})) == [5, 3, 3]
    assert "--define batch has no effect" in read(script, batch="8").warnings[0]


def test_a_missing_value_is_named(read):
    found = read(
        f"bs=$1\n{RUN} -n $bs -k 4\n$DRIVER $cmd -n 1 -c 1 -H 4 -W 4 -k 1 -y 1 -x 1\n{RUN} -n 2 $MORE"
    )
    assert ":2: error: --batchsize (-n) has no value (no value for $bs: --define" in found.broken[0]
    assert ":3: error: the base command, such as conv, is missing" in found.broken[1]
    assert "$MORE is not set" in found.warnings[0]
    assert batches(found) == [2]


def test_nothing_is_executed(read, tmp_path):
    mark = tmp_path / "ran"
    script = f"touch {mark}\nn=$(touch {mark}; echo 2)\n{RUN} -n $n\n{RUN} -n `touch {mark}`"
    found = read(script)
    assert not mark.exists()
    assert ["only running the script would give" in message for message in found.broken] == [True, True]
    assert batches(read(script, n="3")) == [3]


def test_a_condition_that_cannot_be_known_is_not_guessed(read):
    found = read(f"n=1\nif [ -f big ]; then n=2; {RUN} -n $n; exit; fi\n{RUN} -n $n\n{RUN} -n 4")
    assert batches(found) == [2, 4]
    assert ":2: warning: commands are included" in found.warnings[0]
    assert ":3: error: " in found.broken[0]


def test_bad_syntax_stops_nothing(read):
    found = read(f"#!/bin/sh\n{RUN} -n 1\nfi\n{RUN} \\\n -n '2\nfor n in 3 4; do\n {RUN} -n $n")
    assert batches(found) == [1, 3, 4]
    assert [message.split(":")[1] for message in found.broken] == ["3", "5", "7"]


def test_an_unclosed_quote_before_many_substitutions(read):
    found = read(f'#!/bin/sh\necho "{"$(a) " * 100}\n{RUN} -n 2')
    assert (batches(found), len(found.broken)) == ([2], 1)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("while true; do :; done", "limit of 1000 commands"),
        ("f() { f; }; f", "nested too deeply"),
        ("( " * 3000 + ":" + " )" * 3000, "nested too deeply"),
        ("x=a; while :; do x=$x$x; done", "limit of 65536"),
        ("for i in {1..999999999999}; do :; done", "limit of 65536"),
        ("echo {1..999}{1..999}{1..999}", "limit of 65536"),
        (")\n" * 30, "more than 20 lines"),
    ],
    ids=range(7),
)
def test_limits(read, monkeypatch, script, message):
    monkeypatch.setattr(script_module, "MAX_STEPS", 1000)
    with pytest.raises(ArgumentError, match=message):
        read("#!/bin/bash\n" + script)


def test_the_public_script_sets_its_casts_only_when_both_are_defined(shared):
    def casts(**defines):
        found = read_workload(
            shared / "workloads" / "resnet50_v1.5.sh", {"cmd": "convfp16", "bs": "2"} | defines
        )
        return {(p.result_name, p.input_cast, p.filter_cast, p.output_cast) for p in found.problems}

    assert casts(incast="fp8") == {(name, None, None, None) for name in ("output", "input", "filter")}
    assert casts(incast="fp8", weicast="bf8") == {
        ("output", "fp8", "bf8", None),
        ("input", None, "fp8", "bf8"),
        ("filter", "fp8", None, "bf8"),
    }
