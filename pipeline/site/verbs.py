"""pyverbs, which comes from the operating system's rdma-core and may be absent."""

from importlib import import_module
from typing import Any

from streams.errors import Unreachable


def device_names() -> list[str]:
    """This host's RDMA devices. If there is none to use, the error says what to install."""
    try:
        from pyverbs.device import get_device_list
        from pyverbs.pyverbs_error import PyverbsError
    except ImportError:
        raise Unreachable(
            "pyverbs cannot be imported: install the system's python3-pyverbs (not PyPI's), and "
            "use a virtual environment made with --system-site-packages"
        ) from None
    try:
        names = sorted(device.name.decode() for device in get_device_list())
    except PyverbsError:
        names = []
    if not names:
        raise Unreachable(
            "this host has no RDMA device: install rdma-core and ibverbs-providers, load the "
            "adapter's driver and ib_uverbs, and check with ibv_devices"
        )
    return names


def enums() -> Any:
    """The module of libibverbs' enums. Since rdma-core 59 a constant is only on its class."""
    try:
        return import_module("pyverbs.libibverbs_enums")
    except ImportError:
        return import_module("pyverbs.enums")
