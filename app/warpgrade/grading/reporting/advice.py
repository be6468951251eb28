"""Advice on speed. Each kind is given only where `benchmarks/advice.py` shows that following it helps."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.speed import SECTOR_BYTES, Instructions, Product, Study, Transfer

_LEAST_SHARE = 0.25  # of all sectors, for a launch to matter
_SCATTERED, _LEAST_WASTE = (
    3.5,
    0.5,
)  # an access's sectors ÷ those it needs; all its waste ÷ the launch's needs
_MANY_PROGRAMS, _FEW_BYTES = 8192, 2048
_SMALL_TILE, _MANY_PRODUCTS = 32 * 64, 1 << 30
_MANY_SPILLS = 64
_MOSTLY_BUSY = 0.65
_NARROWEST_ASYNC_BYTES = 4
_FIRST_WITH_ASYNC_COPIES = 80


class Advice(NamedTuple):
    code: str
    message: str  # it follows the name of a case
    line: int | None


class Setting(NamedTuple):
    card: Card
    is_large: bool  # otherwise the case only stands in for a large one, and its grid says nothing
    has_gaps: bool = False  # between the elements of a tensor, so that no kernel could use whole sectors


def advise(studies: list[Study], setting: Setting) -> dict[str, Advice]:
    """By code, for the launches of one call."""
    whole = sum(map(_weight, studies))
    heavy = [one for one in sorted(studies, key=_weight) if _weight(one) >= _LEAST_SHARE * whole > 0]
    return {one.code: one for study in heavy for kind in _KINDS for one in kind(study, setting)}


def busy_share(programs: int, card: Card) -> float:
    """Of the multiprocessors' time, if all programs take equally long."""
    return programs / (math.ceil(programs / card.multiprocessors) * card.multiprocessors)


def instructions_of(study: Study, number: int) -> Instructions | None:
    return (
        study.build.instructions[number] if study.build and number < len(study.build.instructions) else None
    )


def is_pipelined(study: Study, product: Product) -> bool | None:
    """None if it is unknown, or if the dot's loop loads nothing for it."""
    loads = [one for number in product.loads if (one := instructions_of(study, number))]
    return any(one.is_pipelined for one in loads) if loads else None


def _touched(transfer: Transfer) -> int:
    return (transfer.sectors_touched or transfer.sectors_needed) * (transfer.turns or 1)


def _needed(transfer: Transfer) -> int:
    return transfer.sectors_needed * (transfer.turns or 1)


def _weight(study: Study) -> int:
    return study.launches * study.programs * sum(map(_touched, study.transfers))


def _uncoalesced(study: Study, setting: Setting) -> Iterator[Advice]:
    scattered = [one for one in study.transfers if _touched(one) >= _SCATTERED * _needed(one)]
    waste = sum(_touched(one) - _needed(one) for one in scattered)
    if not setting.has_gaps and waste >= _LEAST_WASTE * sum(map(_needed, study.transfers)):
        worst = max(scattered, key=_touched)
        subject = f"the {worst.kind} through `{worst.tensor}`" if worst.tensor else f"this {worst.kind}"
        message = (
            f"{subject} touches {worst.sectors_touched:,} sectors of {SECTOR_BYTES} bytes, where its values would "
            f"fit in {worst.sectors_needed:,}: neighbouring lanes lie far apart in memory."
        )
        yield Advice("uncoalesced", message, worst.line)


def _small_blocks(study: Study, setting: Setting) -> Iterator[Advice]:
    moved = SECTOR_BYTES * sum(map(_needed, study.transfers))
    is_counted = all(one.turns for one in study.transfers)
    if setting.is_large and is_counted and study.programs >= _MANY_PROGRAMS and moved <= _FEW_BYTES:
        message = f"each of {study.programs:,} programs moves only about {moved:,} bytes."
        yield Advice("small-blocks", message, study.line)


def _small_tiles(study: Study, setting: Setting) -> Iterator[Advice]:
    if not (fed := [one for one in study.products if one.loads]):
        return
    largest = max(fed, key=lambda one: one.tile[0] * one.tile[1])
    rows, columns, _ = largest.tile
    products = study.programs * sum(math.prod(one.tile) * (one.turns or 1) for one in fed)
    is_enough = products >= _MANY_PRODUCTS or not (setting.is_large and largest.turns)
    if rows * columns <= _SMALL_TILE and is_enough:
        message = (
            f"tl.dot makes tiles of only {rows}×{columns}, so a value that is loaded serves at most "
            f"{max(rows, columns)} products, and other programs load it again."
        )
        yield Advice("small-tiles", message, largest.line)


def _not_pipelined(study: Study, setting: Setting) -> Iterator[Advice]:
    for product in study.products if setting.card.capability >= _FIRST_WITH_ASYNC_COPIES else ():
        dot, loads = (
            instructions_of(study, product.number),
            [instructions_of(study, n) for n in product.loads],
        )
        could_be = any(
            one and (one.is_bulk or (one.vector_bytes or 0) >= _NARROWEST_ASYNC_BYTES) for one in loads
        )
        if not (dot and dot.uses_tensor_cores and could_be) or is_pipelined(study, product):
            continue
        if (product.loop == "while" or product.stages <= 1) and product.turns != 1:
            cause = (
                "Triton pipelines no `while` loop"
                if product.loop == "while"
                else f"num_stages is {product.stages}"
            )
            yield Advice("not-pipelined", f"tl.dot waits for its loads at every turn: {cause}.", product.line)
            return


def _no_tensor_cores(study: Study, setting: Setting) -> Iterator[Advice]:
    for product in study.products if setting.card.capability >= _FIRST_WITH_ASYNC_COPIES else ():
        if (
            product.is_widened
            and (dot := instructions_of(study, product.number))
            and not dot.uses_tensor_cores
        ):
            message = "tl.dot does not reach the tensor cores, because its tiles are widened before it."
            yield Advice("no-tensor-cores", message, product.line)
            return


def _spills(study: Study, setting: Setting) -> Iterator[Advice]:
    if study.build and (spills := study.build.resources.spills) >= _MANY_SPILLS:
        message = (
            f"the tiles do not fit the registers with num_warps={study.warps}: each thread keeps "
            f"{4 * spills:,} bytes in slow memory."
        )
        yield Advice("spills", message, study.widest_line)


def _idle_multiprocessors(study: Study, setting: Setting) -> Iterator[Advice]:
    programs, places = study.programs, setting.card.multiprocessors
    if setting.is_large and busy_share(programs, setting.card) <= _MOSTLY_BUSY:
        when = " in its last wave" if programs > places else ""
        message = f"a grid of {programs:,} leaves {-programs % places} of the card's {places} multiprocessors idle{when}."
        yield Advice("idle-multiprocessors", message, study.line)


_KINDS: list[Callable[[Study, Setting], Iterator[Advice]]] = [
    _uncoalesced, _small_blocks, _small_tiles, _not_pipelined, _no_tensor_cores, _spills, _idle_multiprocessors,
]  # fmt: skip
