"""Stands in for Triton's autotuner. Any config may win on some day, so each gets a turn at winning."""

import contextlib
from collections.abc import Iterator
from typing import Any, Literal

from warpgrade_sandbox.faults import Fault, Unfit, printable
from warpgrade_sandbox.protocol.trace import MAX_CONFIGS

# A probe only finds out whether a config fits the card. A trial is one of the real tuner's timing runs.
Phase = Literal["probe", "trial"]


class Tuning:
    def __init__(self, tries_every_config: bool = False) -> None:
        self._tries_every_config = tries_every_config  # for a script, which is run only once
        self.phase: Phase | None = None
        self.config: str | None = None  # that of the launch in hand, if it is one of several
        self.turns = 1  # that it takes for every config met so far to win once
        self._turn = 0
        # Sets of (tuner, key). The real tuner makes trials for a key once, and keeps its winner.
        self._tried_at_import: set[object] = set()
        self._tried: set[object] = set()
        self._decided: set[object] = set()

    def begin_import(self) -> None:
        self._tried_at_import = set()
        self.begin_turn(0)

    def end_import(self) -> None:
        self._tried_at_import, self.turns = set(self._tried), 1

    def begin_turn(self, turn: int) -> None:
        """The next call is as the file's first, with other winners."""
        self._turn, self._tried, self._decided = turn, set(self._tried_at_import), set()

    def run(self, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        """As `Autotuner.run`, with its hooks in the same order."""
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        config = self._winner(tuner, args, kwargs) if len(tuner.configs) > 1 else tuner.configs[0]
        tuner.best_config = config
        kernel = self._launch(tuner, config, args, kwargs)
        tuner.nargs = None
        return kernel

    def _winner(self, tuner: Any, args: Any, kwargs: Any) -> Any:
        given = {name: value for name, value in (tuner.nargs | kwargs).items() if name in tuner.arg_names}
        key = (
            *(given[name] for name in tuner.keys if name in given),
            *(str(value.dtype) for value in given.values() if hasattr(value, "dtype")),
        )
        if (tuner, key) in self._decided and key in tuner.cache:
            return tuner.cache[key]
        configs = list(tuner.prune_configs(kwargs))
        if len(configs) > MAX_CONFIGS and not self._tries_every_config:
            raise Fault("recording-too-large", f"A kernel may have {MAX_CONFIGS} autotune configs.")
        self.turns = max(self.turns, len(configs))
        place = self._first_that_fits(tuner, configs, args, kwargs)
        if len(configs) > 1 and (tuner, key) not in self._tried and self.phase is None:
            # Each config's leftovers meet another config, and the real tuner's last trial is ours too.
            some = sorted((place, (place + 1) % len(configs), len(configs) - 1))
            for trial in range(len(configs)) if self._tries_every_config else some:
                with self._in("trial"), contextlib.suppress(Unfit):
                    self._launch(tuner, configs[trial], args, kwargs)
            tuner.pre_hook(tuner.nargs | kwargs | configs[place].all_kwargs(), reset_only=True)
        self._tried.add((tuner, key))
        self._decided.add((tuner, key))
        tuner.cache[key] = configs[place]
        return configs[place]

    def _first_that_fits(self, tuner: Any, configs: list[Any], args: Any, kwargs: Any) -> int:
        refusal: Exception = ValueError("the autotuner has no configs")
        for step in range(len(configs)):
            place = (self._turn + step) % len(configs)
            if twice := sorted(kwargs.keys() & configs[place].kwargs.keys()):
                raise Fault("launch-arguments", f"The autotuner sets `{twice[0]}`, so the launch must not.")
            try:
                with self._in("probe"):
                    self._launch(tuner, configs[place], args, kwargs)
            except Unfit as unfit:
                refusal = unfit
            else:
                return place
        raise refusal

    @contextlib.contextmanager
    def _in(self, phase: Phase) -> Iterator[None]:
        outer, self.phase = self.phase, self.phase or phase
        try:
            yield
        finally:
            self.phase = outer

    def _launch(self, tuner: Any, config: Any, args: Any, kwargs: Any) -> Any:
        named, outer = tuner.nargs | kwargs | config.all_kwargs(), self.config
        if config.pre_hook:
            config.pre_hook(named)
        if is_trial := self.phase == "trial":
            tuner.pre_hook(named)
        self.config = _describe(config) if len(tuner.configs) > 1 else outer
        try:
            return tuner.fn.run(*args, **kwargs, **config.all_kwargs())
        except Fault as fault:
            fault.config = self.config
            raise
        finally:
            self.config = outer
            if is_trial:
                tuner.post_hook(named, exception=None)


def _describe(config: Any) -> str:
    settings = config.kwargs | {"num_warps": config.num_warps, "num_stages": config.num_stages}
    return printable(", ".join(f"{name}={value}" for name, value in settings.items()), 200)
