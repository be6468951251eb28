"""Pointers that are made from integers, and integers that are made from pointers."""

import pytest
import torch

from support.kernels import (
    allocator,
    execute,
    kernel_source,
    launch,
    needs_pointers_to_pointers,
    placed,
    record,
)
from warpgrade_sandbox.faults import Fault

pytestmark = pytest.mark.internals

FLOATS = "tl.pointer_type(tl.float32)"


def table_of(*tensors):
    return torch.tensor([tensor.data_ptr() for tensor in tensors])


@pytest.mark.parametrize(
    "pointer",
    [
        f"tl.load({{}} + group).to({FLOATS})",
        pytest.param(
            f"tl.load({{}}.to(tl.pointer_type({FLOATS})) + group)", marks=needs_pointers_to_pointers
        ),
    ],
)
def test_each_program_follows_its_entry_of_a_table(device, pointer):
    body = f"""
        group, lanes = tl.program_id(0), tl.arange(0, 512)
        source, target = {pointer.format("sources")}, {pointer.format("targets")}
        inside = lanes < tl.load(sizes + group)
        tl.store(target + lanes, 2 * tl.load(source + lanes, inside), inside)
    """
    sizes = [5, 512, 300]
    sources = placed(device, *(torch.arange(size + 0.0) for size in sizes))
    targets = [torch.zeros_like(source) for source in sources]
    arguments = table_of(*sources), table_of(*targets), torch.tensor(sizes)
    call = launch(
        device, kernel_source("sources, targets, sizes", body), (3,), *arguments, reachable=sources + targets
    )
    assert all(map(torch.equal, targets, (2 * source for source in sources)))
    effects = call.code.program.flow.effects
    assert (effects.follows_integers, effects.reveals_addresses) == (True, False)
    assert effects.read_first == effects.writes == {0, 1, 2}


def test_lanes_lead_into_different_tensors_and_masked_ones_nowhere(device):
    body = f"""
        lanes = tl.arange(0, 4)
        pointers = tl.load(table + lanes, lanes < 3, other=0).to({FLOATS}) - 1000
        tl.atomic_add(pointers + 1001, tl.load(pointers + 1000, lanes < 3), lanes < 3)
    """
    tensors = placed(device, *(torch.tensor([value, 10]) for value in (1.0, 2.0, 3.0)))
    launch(device, kernel_source("table", body), (1,), table_of(*tensors), reachable=tensors)
    assert [tensor[1].item() for tensor in tensors] == [11, 12, 13]


@needs_pointers_to_pointers
def test_a_pointer_cast_to_an_integer_is_its_address(device):
    body = f"""
        lanes = tl.arange(0, 2)
        tl.store(out + lanes, (x + lanes).to(tl.int64))
        tl.store((out + 2).to(tl.pointer_type({FLOATS})), x + 5)
        tl.store((x.to(tl.int64) + 8).to({FLOATS}), 7.0)
    """
    x, out = placed(device, torch.zeros(8), torch.zeros(3, dtype=torch.int64))
    call = launch(device, kernel_source("out, x", body), (1,), out, x[1:])
    assert ((out - x.data_ptr()).tolist(), x[3].item()) == ([4, 8, 24], 7)
    assert call.code.program.flow.effects.reveals_addresses


def test_a_descriptor_is_made_from_an_entry_of_a_table(device):
    body = f"""
        rows = tl.make_tensor_descriptor(tl.load(table + tl.program_id(0)).to({FLOATS}), [3, 8], [8, 1], [4, 8])
        rows.store([0, 0], rows.load([0, 0]) + tl.program_id(0) + 1)
    """
    tensors = placed(device, torch.zeros(3, 8), torch.zeros(3, 8))
    with allocator():
        launch(device, kernel_source("table", body), (2,), table_of(*tensors), reachable=tensors)
    assert [tensor.unique().tolist() for tensor in tensors] == [[1], [2]]


@pytest.mark.parametrize("address", ["first + 4", "first - 4", "first * 0", "-first", "other"])
def test_a_live_lane_outside_every_tensor_is_out_of_bounds(address):
    body = f"""
        first, other = tl.load(table), tl.load(table + 1)
        at = tl.where(tl.program_id(0) == 1, {address}, first).to({FLOATS})
        tl.store(table + 2, tl.sum(tl.load(at + tl.arange(0, 4))))
    """
    known, unknown = torch.zeros(4), torch.zeros(4)
    with pytest.raises(Fault, match="program 1") as raised:
        launch("sim", kernel_source("table", body), (2,), table_of(known, unknown, known), reachable=[known])
    assert (raised.value.remark.code, raised.value.remark.line) == ("out-of-bounds", 6)


def test_programs_that_are_led_to_one_place_race():
    x = torch.zeros(1)
    body = f"tl.store(tl.load(table + tl.program_id(0)).to({FLOATS}), tl.program_id(0) + 1)"
    call = record(kernel_source("table", body), (2,), table_of(x, x))
    assert execute(call, reachable=[x.untyped_storage()]).remark.code == "race"
