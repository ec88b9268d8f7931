"""MIOpenDriver's command line, to problems and back."""

import random

import pytest

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Layout
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Epilogue
from miopen_ir.workloads import RunFlags, UsageError, format_command, parse_command


def problem_of(text):
    (problem,) = parse_command(text).problems
    return problem


def test_every_letter_reaches_its_own_field():
    short = "-_ 3 -n 2 -c 6 -k 9 -g 3 -! 20 -H 21 -W 22 -@ 2 -y 3 -x 4 '-#' 5 -u 6 -v 7 -$ 8 -p 9 -q 10"
    short += " -^ 11 -l 12 -j 13 -m trans -% 1 -Y 2 -X 3 -F 1 -I NDHWC -U fp8 -R bf8"
    assert problem_of("./bin/MIOpenDriver convfp16 " + short) == ConvProblem(
        batch=2,
        in_channels=6,
        out_channels=9,
        groups=3,
        input_size=(20, 21, 22),
        filter_size=(2, 3, 4),
        stride=(5, 6, 7),
        padding=((8, 8), (9, 9), (10, 10)),
        dilation=(11, 12, 13),
        transposed=True,
        output_padding=(1, 2, 3),
        dtype=DType.F16,
        input_layout=Layout("ndhwgc"),
        input_cast=DType.FP8,
        filter_cast=DType.BF8,
    )


def test_defaults_are_miopens():
    command = parse_command("conv")
    forward = command.problems[0]
    assert (forward.input_shape, forward.filter_shape) == ((100, 3, 32, 32), (32, 3, 3, 3))
    assert command.run == RunFlags(iter=10, verify=True, time=False)
    assert problem_of("CBAInfer").batch == 32


@pytest.mark.parametrize(
    ("text", "results"),
    [
        ("conv", "output input filter"),
        ("conv -F 6 -F 1.", "output"),
        ("conv --forw=5", "output filter"),
        ("conv -b 1", "output input filter bias"),
        ("conv -b 1 -F 1", "output"),
        ("conv -b 1 -F 2", "input bias"),
        ("convint8 -Z 1", "output"),
    ],
)
def test_directions(text, results):
    assert [problem.result_name for problem in parse_command(text).problems] == results.split()


@pytest.mark.parametrize(
    ("flags", "output", "warns"),
    [
        ("-H 224 -W 224 -y 7 -x 7 -u 2 -v 2 -z same", (111, 111), False),
        ("-H 9 -W 8 -y 3 -x 2 -u 2 -z same", (5, 7), False),
        ("-p 1 -q 1 -z valid", (30, 30), True),
        ("-l 2 -z same", (28, 30), True),
        ("-m trans -z same", (34, 34), True),
        ("--conv_stride_d 0 --dilation_d 0 --in_d 1", (30, 30), False),
        ("--in_d 8", (30, 30), True),
        ("-r 3", (30, 30), True),
        ("-p 1 --pad_h_end 0 --pad-w-end 3", (31, 33), False),
        ("-_ 1 -W 10", (8,), False),
        ("-D dy.bin", (30, 30), True),
    ],
)
def test_output_sizes_and_flags_without_effect(flags, output, warns):
    command = parse_command("conv -F 1 " + flags)
    assert (command.problems[0].output_size, bool(command.warnings)) == (output, warns)


@pytest.mark.parametrize(
    ("name", "orders"),
    [
        ("NHWC", ("gkyxc", "nhwgc", "nhwgk")),
        ("CHWN", ("cyxgk", "gchwn", "gkhwn")),
        ("G0NC1", ("gykcx", "ghncw", "ghnkw")),
        ("N01GC", ("kyxgc", "nhwgc", "nhwgk")),
    ],
)
def test_layouts(name, orders):
    problem = problem_of(f"-F 1 -f {name} -I {name} -O {name}")
    assert tuple(tensor.layout.order for tensor in problem.tensors.values()) == orders


@pytest.mark.parametrize(
    ("flags", "strides"),
    [
        ("", [(3, 1), (5, 1), (5, 1)]),
        ("-u 1 -v 1", [(1, 2), (1, 3), (5, 1)]),
        ("-C 1", [(1, 2), (1, 3), (1, 2)]),
        ("-C 1 -u 1", [(3, 1), (1, 3), (1, 2)]),
        ("--c_strides 99,8,1", [(3, 1), (5, 1), (8, 1)]),
    ],
)
def test_gemm_storage(flags, strides):
    problem = problem_of("gemm -m 2 -k 3 -n 5 -b 7 " + flags)
    assert [tensor.strides[1:] for tensor in problem.tensors.values()] == strides
    assert problem.result.shape == (7, 2, 5)


@pytest.mark.parametrize(("mode", "steps"), list(enumerate(["cbna", "cna", "na", "cn", "cba", "ca", "cb"])))
def test_fusions(mode, steps):
    command = parse_command(f"CBAInfer -F {mode} -m 1")
    activation = "sigmoid" if "a" in steps else None
    epilogue = Epilogue(bias="b" in steps, batch_norm="n" in steps, activation=activation)
    assert (command.problems[0].epilogue, command.unit_filter) == (epilogue, steps == "na")


def test_scalars_and_options():
    command = parse_command("conv -F 1 -A 1 -B -.5 --arch gpu --workspace-limit 2M --winograd 0")
    assert (command.scalars, command.problems[0].epilogue) == ({"beta": -0.5}, Epilogue(beta=True))
    assert command.options == Options(arch="gpu", workspace_limit=2 << 20, winograd=False)


@pytest.mark.parametrize(
    ("text", "message", "wrong_call"),
    [
        ("pool -n 1", "unknown base command 'pool'", True),
        ("conv --batchsiz 1", "did you mean --batchsize", True),
        ("conv -n -c 3", r"\(-n\) has no value", True),
        ("conv -n 1.5", "whole number", True),
        ("conv -n " + "9" * 5000, "whole number", True),
        ("conv -n 1 2", "expected a flag, but found '2'", True),
        ("conv -A nan", "takes a number", True),
        ("conv -i 0", "from 1 to", True),
        ("conv -I 'NCHW", "no closing quotation", True),
        ("conv -H 2 -y 5", "output height would be -2", False),
        ("conv -g 2", "2 groups do not divide the 3", False),
        ("conv -u 0 -z same", "stride must be at least 1", False),
        ("conv -I NDHWC", "does not fit --spatial_dim 2", False),
        ("conv -I NCHWc4", "does not fit", False),
        ("conv -Y 1 -u 2", "transposed convolutions only", False),
        ("conv -a bias.bin", "add --bias 1", False),
        ("conv -F 2 --activation relu", "forward direction", False),
        ("conv --in_strides 1,2", "4 dimensions but 2 strides", False),
        ("conv -F 1 --out_strides 1,1,1,1", "overlaps itself", False),
        ("convint8 -F 2", "forward only", False),
        ("convint8 -Z 1 -d x.bin", "vectorized", False),
        ("gemm --a_strides 4,1", "takes 3 strides", False),
        ("CBAInfer -M 0", "per-activation", False),
        ("CBAInfer -m 7", "activation -m 7", False),
        ("CBAInfer -m 2 -B 0.5", "scaled tanh", False),
    ],
)
def test_refusals(text, message, wrong_call):
    with pytest.raises(ArgumentError, match=message) as caught:
        parse_command(text)
    assert isinstance(caught.value, UsageError) == wrong_call


_CHOICES = {
    "conv": "-n 1|-c 6 -k 12 -g 3|-c 4 -k 4 -g 4|-_ 3|-_ 1|-u 2|-q 2|--pad_w_end 1|-j 2|-z same|-m trans|"
    "-m trans -v 3 -X 2|-I NHWC|-f CHWN|-O G1NC0|-U fp8|-T bf16|-R fp16|--flip 1|-A 0.1|-B -3|-F 1|-F 8|"
    "--activation tanh|--batch_norm 1 --epsilon 0.01|--in_strides=-9000,0,33,1|"
    "--fil_strides 1,99,2,900|-b 1|"
    "--out_strides 99000,2000,50,1|-I ngchw:9000,4000,1100,33,1@7|-d 'my x.bin'|--arch gpu",
    "gemm": "-m 1|-k 1|-n 3|-b 2|-u 1|-v 1|-C 1|-A 2|-B 1|--bias 1|--activation relu|--b_strides 0,300,1|"
    "--c_strides 1,2,999|--a_strides 1,0,-2|--batch_norm 1|--a_data a.bin|--workspace_limit 0|--winograd 0",
    "CBAInfer": "-F 1|-F 2|-F 3|-F 4|-F 5|-F 6|-m 0|-m 1|-m 2|-u 2|-p 1|-I NHWC|--epsilon 0.5",
}


@pytest.mark.parametrize("base", _CHOICES)
def test_a_listed_command_reads_back_as_the_same(base):
    generator, checked = random.Random(1), 0
    for _ in range(150):
        flags = generator.sample(_CHOICES[base].split("|"), generator.randint(1, 7))
        try:
            command = parse_command(" ".join([base + generator.choice(["", "fp16", "bfp8"]), *flags]))
        except ArgumentError:
            continue
        for problem in command.problems:
            text = format_command(problem, command)
            again = parse_command(text)
            assert (again.problems, again.scalars, again.options) == (
                [problem],
                command.scalars,
                command.options,
            )
            assert (again.unit_filter, again.warnings) == (command.unit_filter, ())
            assert format_command(problem, again) == text
            assert parse_command(format_command(problem)).problems == [problem]
            checked += 1
    assert checked > 100
