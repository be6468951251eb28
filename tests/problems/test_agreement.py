"""Sizes, and tables of problem.toml that contradict each other."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from support.operators import problem_of
from warpgrade.errors import InvalidProblemError
from warpgrade.problems.sizes import Size, evaluate

SIZE = TypeAdapter(Size)
EXPRESSIONS = st.recursive(
    st.sampled_from(["H", "W", "2", "16"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["{} + {}", "({}-{})", "{}*{}", "{} // {}", "max({}, {})", "cdiv({},{})"]),
        inner,
        inner,
    ),
    max_leaves=8,
)


@given(EXPRESSIONS, st.integers(1, 99), st.integers(1, 99))
def test_a_size_is_worth_what_python_says(text, height, width):
    try:
        wanted = eval(text, {"H": height, "W": width, "cdiv": lambda a, b: -(-a // b)})
    except ZeroDivisionError:
        wanted = 0
    assert evaluate(SIZE.validate_python(text), {"H": height, "W": width}) == wanted


@given(st.text("H2 0+-*/%(),._minax\n²٣", max_size=12))
def test_any_text_is_refused_or_has_a_value(text):
    class Seven(dict):
        def __missing__(self, name):
            return 7

    try:
        SIZE.validate_python(text)
    except ValidationError as error:
        assert "is no size" in str(error)
    else:
        assert type(evaluate(text, Seven())) is int


@pytest.mark.parametrize(
    "text", ["H ** 99", "H / 2", "H.real", "-H", "exit()", "H(2)", "min(H)", "2 H", "(" * 99]
)
def test_a_size_is_arithmetic_and_no_more(text):
    with pytest.raises(ValidationError, match="is no size"):
        SIZE.validate_python(text)


def test_sizes_as_older_problems_write_them():
    assert evaluate(SIZE.validate_python("02 * lambda*in"), {"lambda": 3, "in": 5}) == 30


BASE = """
entry = { function = "solve" }
inputs.x = { shape = ["N"] }
outputs.y = { shape = ["N"] }
cases = [{ name = "example", group = "all", shape = { N = [2, 9] } }]
"""
LAUNCH = 'kernel = "k", launch = { grid = ["%s"], arguments = [%s] }'


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('function = "solve"', "", "needs one of the keys"),
        ('"solve"', '"run", module = "Net"', "cannot stand beside"),
        ('function = "solve"', LAUNCH % ("N", '"x"'), "launches without y"),
        ('function = "solve"', LAUNCH % ("M", '"x", "y"'), "launches with M"),
        ('function = "solve"', LAUNCH % ("N // 4", '"x", "y"'), "grid is empty"),
        ('y = { shape = ["N"]', 'y = { shape = ["N - 2"]', "a size or stride of 'y' is below 1"),
        ('y = { shape = ["N"]', 'y = { shape = ["i + 1"]', "uses 'i'"),
        ('y = { shape = ["N"]', 'y = { count = "9 * N", shape = ["N"]', "1 to 64 tensors"),
        ('outputs.y = { shape = ["N"]', 'outputs.x = { shape = ["2 * N"]', "must be declared alike"),
        ("x = {", 'x = { weight = "w",', "the entry has no `module`"),
        (".y = {", ".y = { saved = true,", "only an `autograd` entry"),
        (".y = {", '.y = { gradient_of = "z",', "no input of floats"),
        (".y = {", '.y = { gradient_of = "x",', "need each other"),
        ('group = "all"', 'group = "all", dtypes = { z = "int8" }', "a dtype to the unknown tensor 'z'"),
        ('group = "all"', 'group = "all", upstream = "broadcast"', "no input is an upstream gradient"),
        ('group = "all"', 'group = "all", hidden = true', "nor hidden"),
        ("cases =", 'groups.all.outputs = ["z"]\ncases =', "the unknown output 'z'"),
        ("cases =", 'flops = "2 * K"\ncases =', "flops uses K"),
    ],
)
def test_tables_that_disagree(old, new, words):
    with pytest.raises(InvalidProblemError) as refusal:
        problem_of(BASE.replace(old, new), "")
    assert words in str(refusal.value)


def test_more_sizes_than_can_be_checked_are_refused():
    lists = "".join(f'inputs.x{number} = {{ shape = ["N - 1", "N"], count = 64 }}\n' for number in range(600))
    with pytest.raises(InvalidProblemError, match="more than 200,000 sizes"):
        problem_of(lists + BASE, "")
