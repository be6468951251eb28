"""A request to the debugger, from what is typed to the case at which it runs."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warpgrade import UsageError
from warpgrade.debug_text import FIELDS, typed_request
from warpgrade.problems.folder import Problem, find_problem
from warpgrade.problems.own_cases import at_one_case

MATMUL, ATTENTION = find_problem("matmul"), find_problem("attention")


def case_of(problem=MATMUL, **typed):
    return at_one_case(problem, typed_request(**typed), 1)[1]


@pytest.mark.parametrize("shape", ["M=4,N=10", " M = 4, N = 10, ", "N=10 M=4", "M=4;\r\nN=1_0"])
def test_a_shape_changes_a_case_and_keeps_its_layout(shape):
    case = case_of(case="transposed", shape=shape)
    assert (case.shape, case.inputs["a"].strides) == ({"M": 4, "N": 10, "K": 88}, (1, 4))


@pytest.mark.parametrize(
    "text",
    [
        "a = [[1, -inf, 2.5]]",
        "  a=[[1,\r\n     -float('inf'), 25e-1,],]  # mine",
        "a = tensor([[1., -inf, 2.5]], device='cuda:0')",
        "a = torch.tensor(((+1, -math.inf, 2.5),))",
    ],
)
def test_a_tensor_sets_the_shape_however_it_is_written(text):
    case = case_of(tensors=text)
    assert (case.shape, case.own_inputs) == ({"M": 1, "N": 256, "K": 3}, {"a": [1, -math.inf, 2.5]})


def test_a_scalar_keeps_the_type_that_the_problem_gives_it():
    scalars = case_of(ATTENTION, scalars="scale=2, causal=True").scalars
    assert list(map(repr, scalars.values())) == ["2.0", "True"]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"shape": "Q=4"}, "no dimension 'Q'. It has H, N, D"),
        ({"shape": "N=0"}, "N must be a whole number, from 1"),
        ({"shape": "4x10"}, "Write the shape as M=4, N=10"),
        ({"shape": "N=1,N=2"}, "N is given twice"),
        ({"shape": "N=1000000"}, "a shape of your own may take 16"),
        ({"shape": "H=2000000000,N=2000000000,D=2000000000"}, "a shape of your own may take 16"),
        ({"scalars": "causal=2"}, "causal must be true or false"),
        ({"draw": "other"}, "no kind of input 'other'"),
        ({"tensors": "q = [1, 2]"}, r"q must have the shape \[2, 256, 64\], and yours has \[2\]"),
        ({"tensors": "q = [[[1]]]\nk = [[[1, 2]]]"}, "k must have the shape"),
        ({"tensors": "out = [[[1]]]"}, "no input 'out'"),
        ({"tensors": "q = [[1], [1, 2]]"}, "the same length"),
        ({"tensors": "q = open('a file')"}, "nested lists of numbers"),
        ({"tensors": "q = " + "[" * 5000}, "nested lists of numbers"),
        ({"tensors": f"q = [[{[0] * 4097}]]"}, "4,096 elements"),
        ({"tensors": " " * 50_000}, "40,000 characters"),
        ({"program": "one"}, "Write the program as"),
    ],
)
def test_a_refusal_names_its_cause(typed, words):
    with pytest.raises(UsageError, match=words):
        case_of(ATTENTION, **typed)


def test_a_hidden_case_is_refused_like_one_that_does_not_exist():
    toml = MATMUL.files["problem.toml"].replace('name = "deep"', 'name = "deep"\nhidden = true')
    problem = Problem.from_files("hiding", MATMUL.files | {"problem.toml": toml})
    refusals = []
    for name in ("deep", "none"):
        with pytest.raises(UsageError) as refusal:
            case_of(problem, case=name)
        refusals.append(str(refusal.value).replace(repr(name), ""))
    assert refusals[0] == refusals[1] and "deep," not in refusals[0]
    assert [case.name for case in at_one_case(problem, typed_request(), 1)[0].spec.cases] == ["example"]


PIECES = st.sampled_from(
    [*"MNKab=,[]()-. \n19²٣\0\ud800", "inf", "nan", "1e999", "true", "M=", "a=[[", "9" * 30]
)


@given(st.dictionaries(st.sampled_from(FIELDS), st.lists(PIECES, max_size=8).map("".join), max_size=2))
def test_anything_typed_is_a_case_or_a_refusal(typed):
    try:
        case = case_of(**typed)
    except UsageError as error:
        assert str(error).endswith(".")
    else:
        assert min(case.shape.values()) >= 1
