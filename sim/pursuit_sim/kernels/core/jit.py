"""The decorators that compile kernels, and the keys that keep Numba's cache from going stale."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from numba.extending import register_jitable

Record = Any  # one element of an array with a dtype from `dtypes`
Array = Any  # a NumPy or a CUDA array

# No fastmath: with it, freshly compiled and cached code round differently, and episodes diverge.
JIT_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL_OPTIONS = JIT_OPTIONS | {"_nrt": False}  # kernels allocate nothing, so need no refcounts
_PACKAGE_DIRECTORY = Path(__file__).parents[2]
# The modules outside kernels/ whose functions or constants are compiled into kernels.
_OTHER_SOURCES = (
    "action_scale.py",
    "config/platforms.py",
    "config/teacher_tuning.py",
    "constants.py",
    "state_layout.py",
)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Make a function callable from any back end, and from plain Python."""
    return cast(F, register_jitable(**_KERNEL_OPTIONS)(function))


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """A `kernel` for hot loops, which vectorise only with no call left in them."""
    return cast(F, register_jitable(forceinline=True, **_KERNEL_OPTIONS)(function))


def view_kernel[F: Callable[..., Any]](function: F) -> F:
    """A `kernel` that returns a tuple of array slices, inlined so that refcounts stay right."""
    return cast(F, register_jitable(inline="always", _nrt=True)(function))


def set_cache_name(function: Callable[..., Any], variant: object) -> Callable[[Any], Any]:
    """Give a generic launcher its own cache files. Processes that share files can mix them up."""

    def rename_launcher(launcher: Any) -> Any:
        launcher.__qualname__ = f"{function.__module__}.{function.__name__}.{variant}"
        return launcher

    return rename_launcher


def list_kernel_sources() -> list[Path]:
    other_paths = [_PACKAGE_DIRECTORY / name for name in _OTHER_SOURCES]
    return [*sorted((_PACKAGE_DIRECTORY / "kernels").rglob("*.py")), *other_paths]


@functools.cache
def get_source_digest() -> str:
    """Return a hash of every kernel source, for each cached launcher to close over.

    The cache watches only the launcher's own file, but its key includes the launcher's closure.
    """
    return hashlib.sha256(b"".join(path.read_bytes() for path in list_kernel_sources())).hexdigest()
