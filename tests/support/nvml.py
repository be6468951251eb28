"""NVML's answers for cards that are not here. Each refusal is one that nvml.h documents."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import pynvml

GIB = 2**30


@dataclass
class Card:
    uuid: str
    name: str = "NVIDIA H100"
    capability: tuple = (9, 0)
    gib: int | None = 80  # None for unified memory
    minor: int | None = 0  # None under WSL 2
    instances: dict | None = None  # by their places, where MIG is on
    is_lost: bool = False
    parent: "Card | None" = field(default=None, repr=False, compare=False)


def refuse(name):
    raise pynvml.NVMLError(getattr(pynvml, f"NVML_ERROR_{name}"))


def plug_in(monkeypatch, *cards, driver="580.95"):
    by_uuid = {card.uuid: card for card in cards}
    for card in cards:
        for instance in (card.instances or {}).values():
            instance.parent, by_uuid[instance.uuid] = card, instance

    def reached(card):
        return refuse("GPU_IS_LOST") if card.is_lost else card

    def memory(card):
        if card.instances is not None:
            refuse("NO_PERMISSION")
        return SimpleNamespace(total=card.gib * GIB, free=GIB) if card.gib else refuse("NOT_SUPPORTED")

    def utilization(card):
        return refuse("NOT_SUPPORTED") if card.parent or not card.gib else SimpleNamespace(gpu=70)

    answers = {
        "Init": lambda: None,
        "SystemGetDriverVersion": lambda: driver,
        "DeviceGetCount": lambda: len(cards),
        "DeviceGetHandleByIndex": lambda index: reached(cards[index]),
        "DeviceGetHandleByUUID": lambda uuid: reached(by_uuid[uuid]),
        "DeviceGetUUID": lambda card: card.uuid,
        "DeviceGetName": lambda card: card.name,
        "DeviceGetCudaComputeCapability": lambda card: card.capability,
        "DeviceGetMemoryInfo": memory,
        "DeviceGetUtilizationRates": utilization,
        "DeviceGetMinorNumber": lambda card: refuse("NOT_SUPPORTED") if card.minor is None else card.minor,
        "DeviceGetMigMode": lambda card: refuse("NOT_SUPPORTED") if card.instances is None else [1, 1],
        "DeviceGetMaxMigDeviceCount": lambda card: 7,
        "DeviceGetMigDeviceHandleByIndex": lambda card, at: card.instances.get(at) or refuse("NOT_FOUND"),
        "DeviceGetDeviceHandleFromMigDeviceHandle": lambda instance: instance.parent,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
