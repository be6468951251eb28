"""Chooses the sizes at which a task is tried."""

import itertools
from collections.abc import Iterable, Iterator

from warpgrade_sandbox.kernelbench.probing import Probe, outline, probe
from warpgrade_sandbox.kernelbench.source import Sizes, TaskSource, UnsuitedError

# What `sim` does in about a second, even for a plain kernel. A long case may cost a few times that.
_ELEMENTS, _PRODUCTS, _LONG_LOAD, _MOST_LOAD = 1 << 17, 1 << 23, 8, 32
_TILE = 16  # tl.dot needs as much, and kernel sizes, strides and the like stay below twice this
_LONG_CASES = 3
# A timed case holds its tensors in the kernel's buffers, as inputs, in float64 for the answer, and for torch.
_MEMORY_PER_BYTE = 6


class Chooser:
    """A size that reaches `__init__` belongs to the model: it is only ever halved. Any other is free."""

    def __init__(self, source: TaskSource) -> None:
        self._source, self._probes = source, dict[tuple[int, ...], Probe | None]()
        self.original = probe(source, source.sizes)
        self._of_model: list[str] = []
        self._free: list[str] = []
        self._batches: list[str] = []
        init, shapes = outline(source, source.sizes)
        for name, size in source.sizes.items():
            try:
                new_init, new_shapes = outline(source, {**source.sizes, name: 2 * size})
            except Exception:
                continue
            if new_init != init:
                self._of_model += [name] if size >= 2 * _TILE else []
            elif new_shapes != shapes:
                self._free.append(name)
                self._batches += [name] if _is_batch(shapes[0], new_shapes[0]) else []

    def for_sim(self) -> dict[str, Probe]:
        example = self._example()
        if _load(example) > _MOST_LOAD:
            raise UnsuitedError(
                "It stays too large for `sim` at any sizes. Only whole numbers outside Model can be changed."
            )
        cases = {"example": example, "odd": self._odd(example)}
        shrunk = sorted(self._free + self._of_model, key=lambda n: example.sizes[n] / self.original.sizes[n])
        for name in shrunk[:_LONG_CASES]:
            if (long := self._long(name, example)) and long.sizes[name] > example.sizes[name]:
                label = f"long-{name[:50].lower().replace('_', '-')}"
                cases[f"{label}-{len(cases)}" if label in cases else label] = long
        return {name: one for name, one in cases.items() if name == "example" or one.sizes != example.sizes}

    def for_gpu(self, memory_bytes: int) -> Probe | None:
        """The original, or what halving leaves of it: a batch first, and then the largest size."""
        found = self.original
        while _MEMORY_PER_BYTE * found.nbytes > memory_bytes:
            sizes = found.sizes
            names = sorted(
                (name for name in self._free + self._of_model if sizes[name] >= 4),
                key=lambda name: (name not in self._batches, -sizes[name]),
            )
            halves = {name: sizes[name] // 2 for name in names}
            changes = [*({name: half} for name, half in halves.items()), halves] if halves else []
            if not (smaller := self._first({**sizes, **change} for change in changes)):
                return None
            found = smaller
        return found

    def _probe(self, sizes: Sizes) -> Probe | None:
        """None if the task cannot take them."""
        if (key := tuple(sizes.values())) not in self._probes:
            try:
                found = probe(self._source, sizes)
                self._probes[key] = found if all(one.numel() for one in found.outputs) else None
            except Exception:
                self._probes[key] = None
        return self._probes[key]

    def _first(self, choices: Iterable[Sizes]) -> Probe | None:
        return next(filter(None, map(self._probe, choices)), None)

    def _models(self) -> Iterator[Probe]:
        """Ever smaller. Its sizes are halved together where they can be, which keeps one a multiple of another."""
        found: Probe | None = self.original
        while found:
            yield found
            sizes = found.sizes
            halves = {name: sizes[name] // 2 for name in self._of_model if sizes[name] >= 2 * _TILE}
            changes = [halves, *({name: half} for name, half in halves.items())] if halves else []
            found = self._first({**sizes, **change} for change in changes)

    def _capped(self, found: Probe, cap: int) -> Probe:
        caps = {name: 2 if name in self._batches else cap for name in self._free}
        # All at once first, since some must stay equal.
        if at_once := self._probe(
            {name: min(size, caps.get(name, size)) for name, size in found.sizes.items()}
        ):
            return at_once
        for name, least in caps.items():
            sizes = found.sizes
            doubling = itertools.takewhile(sizes[name].__gt__, (least << n for n in itertools.count()))
            found = self._first({**sizes, name: size} for size in doubling) or found
        return found

    def _example(self) -> Probe:
        for model in self._models():
            if _load(self._capped(model, _TILE)) <= 1:
                break
        for cap in (256, 128, 64, 32, 16, 8, 4):
            if _load(found := self._capped(model, cap)) <= 1:
                break
        return found

    def _odd(self, found: Probe) -> Probe:
        """No two are equal, so that axes cannot be mixed up unseen."""
        used = set[int]()
        for name in self._free:
            sizes, size = found.sizes, found.sizes[name]
            near = sorted(range(3, size + 2 * _TILE, 2), key=lambda odd: abs(odd - 0.8 * size))[: 2 * _TILE]
            found = self._first({**sizes, name: odd} for odd in near if odd not in used) or found
            used.add(found.sizes[name])
        if any(size % 2 for size in used):
            return found
        return self._probe({**found.sizes, **{name: found.sizes[name] - 1 for name in self._free}}) or found

    def _long(self, name: str, example: Probe) -> Probe | None:
        """This size as near to the original as `sim` can bear, and the others small."""
        models = [
            one for one in self._models() if all(one.sizes[n] <= example.sizes[n] for n in self._of_model)
        ]
        size = self.original.sizes[name]
        while size > _TILE:
            for cap, model in itertools.product((_TILE, 4, 2), models):
                found = self._probe({**self._capped(model, cap).sizes, name: size})
                if found and _load(found) <= _LONG_LOAD:
                    return found
            size //= 2
        return None


def _load(found: Probe) -> float:
    return max(found.largest / _ELEMENTS, found.products / _PRODUCTS)


def _is_batch(shape: object, changed: object) -> bool:
    """A matrix's rows are none."""
    return (
        isinstance(shape, tuple) and isinstance(changed, tuple) and len(shape) > 2 and shape[0] != changed[0]
    )
