"""Where the cheapest form of a computation depends on the device."""

from torch import Tensor

HOSTS = ("cpu",)


def waits_are_free(tensor: Tensor) -> bool:
    """Whether a step may work with sizes that depend on values. An accelerator would have to be waited for."""
    return tensor.device.type in HOSTS
