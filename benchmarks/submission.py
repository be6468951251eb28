"""The files that the benchmarks send: the bundled problems' right solutions, and never the same bytes twice."""

import uuid
from typing import NamedTuple

from warpgrade.paths import BUNDLED_PROBLEMS


class Solution(NamedTuple):
    problem: str
    name: str

    def __str__(self):
        return f"{self.problem}/{self.name}"

    def fresh_source(self):
        path = BUNDLED_PROBLEMS / self.problem / f"solutions/accepted/{self.name}.py"
        return f"# {uuid.uuid4().hex}\n{path.read_text()}"


ROW_PER_PROGRAM = Solution("softmax", "row_per_program")


def solutions_of(problem):
    paths = (BUNDLED_PROBLEMS / problem).glob("solutions/accepted/*.py")
    return [Solution(problem, path.stem) for path in sorted(paths)]
