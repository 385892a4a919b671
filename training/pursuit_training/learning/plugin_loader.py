"""The loader of every class that a recipe names: critics, encoders and reward terms.

Only training calls it with a name from a file. Evaluating, exporting or loading a run imports
nothing that the run names.
"""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from pursuit_sim.utils.errors import InputError


def load_plugin[T](name: str, base_class: type[T], kind: str) -> type[T]:
    """Import the subclass of `base_class` that `name` gives as module.Class.

    `kind`, such as "critic", names the plug-in in error messages.
    """
    try:
        plugin = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"no {kind} {name} ({error}): install it or set PYTHONPATH") from None
    except Exception as error:  # raised by the module's top-level code
        raise InputError(f"cannot import the {kind} {name}: {error!r}") from error
    return require_subclass(plugin, base_class, f"the {kind} {name}")


def require_subclass[T](plugin: object, base_class: type[T], description: str) -> type[T]:
    """Return `plugin`, or raise InputError if it is not a subclass of `base_class`."""
    if not (isinstance(plugin, type) and issubclass(plugin, base_class)):
        raise InputError(
            f"{description} is not a subclass of {base_class.__module__}.{base_class.__name__}"
        )
    return plugin


def require_tensor(output: object, expected_shape: tuple[int, ...], description: str) -> None:
    """Raise InputError unless a plug-in's `output` is a finite tensor of `expected_shape`."""
    if not isinstance(output, Tensor):
        raise InputError(f"{description} must return a torch.Tensor, not {type(output).__name__}")
    if output.shape != expected_shape:
        raise InputError(
            f"{description} must return shape {expected_shape} for a batch of "
            f"{expected_shape[0]}, not {tuple(output.shape)}"
        )
    if not (is_finite := output.isfinite()).all():
        raise InputError(
            f"{description} must return finite values, not {output[~is_finite][0].item()}"
        )


@contextmanager
def translate_plugin_errors(message: str) -> Iterator[None]:
    """Raise any error of a plug-in's code as an InputError that starts with `message`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{message}: {type(error).__name__}: {error}") from error
