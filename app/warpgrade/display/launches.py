"""What each launch of a right kernel does, line by line, in words."""

from dataclasses import dataclass

from warpgrade.report import AccessFacts, DotFacts, LaunchFacts

HEADERS = ("line", "operation", "sectors touched", "needed", "compiled to")


@dataclass(frozen=True)
class LaunchTable:
    title: str
    grid: str
    rows: list[tuple[str, ...]]


def launch_tables(launches: list[LaunchFacts], between: str = "×") -> list[LaunchTable]:
    return [LaunchTable(_title(one, between), _grid(one), _rows(one)) for one in launches]


def _title(launch: LaunchFacts, between: str) -> str:
    config = f", with {launch.config}" if launch.config else ""
    return f"{launch.kernel} at {between.join(map(str, launch.shape.values()))}{config}"


def _grid(launch: LaunchFacts) -> str:
    times = f", launched {launch.launches:,} times," if launch.launches > 1 else ""
    text = f"A grid of {launch.programs:,}{times} keeps {launch.busy_share:.0%} of the multiprocessors busy"
    if launch.waves is not None:
        text += f", in {launch.waves:,.1f} waves" if launch.waves > 1 else ", in one wave"
    return text + (f". Each thread spills {4 * launch.spills:,} bytes." if launch.spills else ".")


def _rows(launch: LaunchFacts) -> list[tuple[str, ...]]:
    facts: list[AccessFacts | DotFacts] = [*launch.accesses, *launch.dots]
    return [
        (f"{one.file}:{one.line}" if one.file else str(one.line or ""), *_cells(one))
        for one in sorted(facts, key=lambda one: (one.file or "", one.line or 0))
    ]


def _cells(one: AccessFacts | DotFacts) -> tuple[str, str, str, str]:
    if isinstance(one, DotFacts):
        cores = {True: "tensor cores", False: "no tensor cores", None: ""}[one.tensor_cores]
        pipeline = {True: ", pipelined", False: ", not pipelined", None: ""}[one.pipelined]
        return f"dot {'×'.join(map(str, one.tile))} {one.dtype}", "", "", cores + pipeline
    touched = "" if one.bulk else "unknown" if one.sectors_touched is None else f"{one.sectors_touched:,}"
    made = "a bulk copy" if one.bulk else f"{one.vector_bytes}-byte vectors" if one.vector_bytes else ""
    return f"{one.kind} {one.tensor}".rstrip(), touched, f"{one.sectors_needed:,}", made
