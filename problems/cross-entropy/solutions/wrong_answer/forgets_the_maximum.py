"""Shifts the sum and not the target's logit."""

import triton
import triton.language as tl


@triton.jit
def cross_entropy_kernel(
    logits_ptr, targets_ptr, loss_ptr, row_stride, classes, ignore_index, BLOCK: tl.constexpr
):
    row = tl.program_id(0)
    logits_row = logits_ptr + row * row_stride
    top = -float("inf")
    total = 0.0
    for start in range(0, classes, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        logits = tl.load(logits_row + columns, mask=columns < classes, other=-float("inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(logits, axis=0))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(logits - new_top), axis=0)
        top = new_top
    target = tl.load(targets_ptr + row)
    counts = target != ignore_index
    chosen = tl.load(logits_row + target, mask=counts).to(tl.float32)
    tl.store(loss_ptr + row, tl.where(counts, tl.log(total) - chosen, 0.0))


def solve(logits, targets, loss, ignore_index):
    rows, classes = logits.shape
    block = min(4096, triton.next_power_of_2(classes))
    cross_entropy_kernel[(rows,)](logits, targets, loss, logits.stride(0), classes, ignore_index, block)
