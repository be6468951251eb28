import torch


def make_inputs(draw, N):
    return 90 * torch.rand(N) - 40


def expected(celsius):
    return celsius * 1.8 + 32


def mistake_offset_added_first(kernel, celsius):
    yield (celsius + 32) * 1.8


def mistake_factor_left_out(kernel, celsius):
    yield celsius + 32


def mistake_first_value_only(kernel, celsius):
    line = next((load.line for load in kernel.loads["celsius"]), None)
    yield expected(celsius[:1].expand_as(celsius)), line


def rule_one_value_at_a_time(kernel):
    if kernel.loops and not kernel.stored_tile:
        return "The kernel loops, and stores one value at each turn.", None
    return None
