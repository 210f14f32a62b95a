"""The device that a user asked to train on."""

import torch

from ngsi.errors import InputError


def usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"Cannot train on the device {name!r}: {str(error).splitlines()[0]}") from error
    return torch.device(name)
