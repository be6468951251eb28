"""A hidden case counts, and nothing that a student gets describes it."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.submissions import PARTLY_RIGHT_ADD, RIGHT_ADD, codes, edit, outcome
from warpgrade import scoring
from warpgrade.problems.folder import Problem, find_problem
from warpgrade.problems.hidden import as_reported, revealed
from warpgrade.problems.pulling import pulled_files, without_cases

ADD = find_problem("vector-add")
HEAD = ADD.files["problem.toml"].partition("[[cases]]")[0]
EXAMPLE = '[[cases]]\nname = "example"\ngroup = "example"\nshape = { N = 3000 }\n'
SHORT = '[[cases]]\nname = "short"\ngroup = "sizes"\nshape = { N = 7 }\n'
SECRET = """# A prime, to trip 77713.
[[cases]]
name = "tricky"  # tricky indeed
group = "scaled"
shape = { N = 77713 }
scalars = { alpha = -2.625 }
timed = true
hidden = true
"""
PROBLEM = Problem.from_files("add", ADD.files | {"problem.toml": f"{HEAD}{EXAMPLE}\n{SECRET}\n{SHORT}"})


def in_solve(code):
    return edit("add_kernel[", f"{code}\nadd_kernel[", source=RIGHT_ADD)


def assert_tells_nothing(*things):
    text = " ".join(one if isinstance(one, str) else one.model_dump_json() for one in things)
    assert [word for word in ("tricky", "77713", "77,713", "2.625") if word in text] == []


def grade(grader, source):
    streamed = []
    report = grader.grade(source, PROBLEM, seed=1, on_case=streamed.append)
    assert_tells_nothing(report, *streamed)
    assert sorted(case.name for case in streamed) == sorted(case.name for case in report.cases)
    return report


def share(report):
    return scoring.share(report, as_reported(PROBLEM.spec), "groups")


def test_a_right_file_passes_it_and_cannot_find_it_in_the_sandbox(grader):
    spy = (
        "import gc\nprint([one for one in gc.get_objects() if type(one).__name__ in ('Case', 'CaptureJob')])"
    )
    report = grade(grader, in_solve(spy))
    assert (report.summary, share(report)) == ("The kernel is right on all 3 cases.", 1)
    assert "short" in report.stdout
    assert [(case.name, case.hidden) for case in report.cases] == [
        ("example", False),
        ("hidden 1", True),
        ("short", False),
    ]
    assert (report.cases[1].shape, report.cases[1].max_error) == ({}, None)


def test_a_failure_there_costs_its_group_and_its_author_sees_why(grader):
    report = grade(grader, PARTLY_RIGHT_ADD)
    assert (outcome(report), share(report)) == (("wrong_answer", "hidden-case"), 0.75)
    assert (report.failure, report.findings[0].line, report.performance) == (None, None, [])
    assert grader.grade(PARTLY_RIGHT_ADD, revealed(PROBLEM)).failure.shape == {"N": 77713}
    assert grader.grade(PARTLY_RIGHT_ADD, PROBLEM, mode="sample").passed


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("raise ValueError(a.shape, alpha)", "runtime_error"),
        ("print(len(a), flush=True); import os; os._exit(len(a) % 256)", "runtime_error"),
        (
            "from warpgrade_sandbox.faults import Fault; raise Fault('missing-entry', str(len(a)))",
            "runtime_error",
        ),
        ("a = a[:1].clone()", "out_of_bounds"),
    ],
)
def test_what_a_file_says_there_goes_nowhere(grader, code, verdict):
    report = grade(grader, in_solve(f"if alpha < 0:\n    {code}"))
    assert (outcome(report), report.stdout) == ((verdict, "hidden-case"), "")
    assert [case.name for case in report.cases if case.passed] == ["example", "short"]


def test_a_visible_failure_is_the_one_shown_and_a_hidden_breach_still_forfeits(grader):
    report = grade(grader, in_solve("if alpha < 0:\n    b = b * 1.0\nif len(a) == 7:\n    alpha = 5.0"))
    assert (report.verdict, report.failure.case) == ("wrong_answer", "short")
    assert (codes(report)[-2:], share(report)) == (["hidden-case", "torch-step"], 0)


def test_the_kernel_need_not_serve_the_hidden_cases(grader):
    other = RIGHT_ADD.replace("def add_kernel", "def other_kernel").partition("def solve")[0]
    source = other + RIGHT_ADD.replace("add_kernel[", "(add_kernel if len(a) == 7 else other_kernel)[")
    assert grade(grader, source).passed


def test_the_pulled_problem_lacks_it():
    files = pulled_files(PROBLEM)
    assert files["problem.toml"] == f"{HEAD}{EXAMPLE}\n{SHORT}"
    assert [case.name for case in Problem.from_files("add", files).spec.cases] == ["example", "short"]
    assert pulled_files(ADD) == ADD.student_files()


_NOISE = st.sampled_from(
    ["x", "[[cases]]", "# no comment", "}, {", "a\n\n[cases.shape]\nhidden = true", "'\"\\"]
)


@st.composite
def documents(draw):
    """Whatever is said of case N has the word caseN."""
    hidden = [False, *draw(st.lists(st.booleans(), min_size=1, max_size=4))]
    is_inline, is_spread = draw(st.booleans()), draw(st.booleans())
    key, cases = draw(st.sampled_from(["cases", '"cases"', "'cases'"])), []

    def maybe(text):
        return draw(st.sampled_from(["", text]))

    for number in range(len(hidden)):
        word, text = f"case{number}", json.dumps(draw(_NOISE))
        text = draw(st.sampled_from([text, '"""' + text[1:-1].replace("\\n", "\n") + '"""']))
        above, beside, below = (maybe(f" # {place} {word}") for place in ("above", "beside", "below"))
        if is_inline:
            case = f'{{ name = "{word}", text = {text}, shape = {{ N = [1,\n2] }} }}'
            case += "," if number + 1 < len(hidden) else maybe(",")
        else:
            shape = draw(
                st.sampled_from([f"shape = {{ N = [1, # {word}\n2] }}", f"\n[{key} . shape]\nN = 3"])
            )
            case = f'[[ {key} ]]{beside}\nname = "{word}"\n\n# within {word}\n\ntext = {text}\n{shape}'
        cases.append(f"\n{above}\n{case}{beside}\n{below}\n" if is_spread or not is_inline else case)
    body = f"{key} = [{''.join(cases)}]" if is_inline else "".join(cases)
    return f"# first\ntitle = 'x'\n{body}" + maybe("\n# next\n[other]\ncases = [1]\n"), hidden


@given(documents())
def test_pulling_cuts_exactly_the_hidden_cases_and_their_comments(document):
    text, hidden = document
    whole, pulled = tomllib.loads(text), without_cases(text, hidden)
    kept = [case for case, is_hidden in zip(whole["cases"], hidden, strict=True) if not is_hidden]
    assert tomllib.loads(pulled) == whole | {"cases": kept}
    for number, is_hidden in enumerate(hidden):
        assert pulled.count(f"case{number}") == (0 if is_hidden else text.count(f"case{number}"))
    assert ("# first" in pulled, "# next" in pulled) == (True, "# next" in text)
