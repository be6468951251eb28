import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warpgrade.bounded_json import ExcessiveJsonError, load_json

TEXTS = st.text('[]{},:"\\\n a', max_size=8)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3) | st.dictionaries(TEXTS, inner, min_size=1, max_size=3)
    ),
    max_leaves=10,
)


def count_inside(value):
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(1 + count_inside(member) for member in members)


@given(VALUES)
def test_values_are_counted_and_marks_in_strings_are_not(value):
    text, count = json.dumps([value]), count_inside([value])
    assert load_json(text, count) == [value]
    with pytest.raises(ExcessiveJsonError, match="too many values"):
        load_json(text, count - 1)


def test_depth_is_limited():
    assert load_json("[" * 100 + "]" * 100, 1000)
    with pytest.raises(ExcessiveJsonError, match="100 levels"):
        load_json('{"a":' * 101, 1000)


@pytest.mark.parametrize(
    "text", ["]" + "[" * 5000, '""' * 9 + "[" * 5000, '"' + "[" * 5000 + "\\"], ids=range(3)
)
def test_what_is_broken_before_it_is_deep_gets_the_parsers_error(text):
    with pytest.raises(json.JSONDecodeError):
        load_json(text, 1000)
