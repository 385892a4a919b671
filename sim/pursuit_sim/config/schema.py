"""The base class and number types of validated settings, and their error messages."""

import difflib
import io
from types import UnionType
from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML

from pursuit_sim.utils.errors import InputError


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Number = Annotated[float, BeforeValidator(_refuse_boolean)]
Integer = Annotated[int, BeforeValidator(_refuse_boolean)]
Positive = Annotated[Number, Field(gt=0, le=1e6)]
NonNegative = Annotated[Number, Field(ge=0, le=1e6)]
Count = Annotated[Integer, Field(ge=1, le=10**15)]


class Settings(BaseModel):
    """Immutable, with no unknown key and no NaN."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    def to_yaml(self) -> str:
        yaml, text = YAML(typ="safe", pure=True), io.StringIO()
        yaml.representer.sort_base_mapping_type_on_output = False
        yaml.dump(self.model_dump(mode="json"), text)
        return text.getvalue()


def check_format(value: Any, supported: int, origin: str) -> None:
    """Refuse stored data whose format version this release does not know."""
    try:
        version = TypeAdapter(Count).validate_python(value)
    except ValidationError:
        raise InputError(
            f"{origin}: `format` must be a version number, such as {supported} (got {value!r:.60})"
        ) from None
    if version != supported:
        raise InputError(
            f"{origin} has format version {version}, and this release of Pursuit reads version "
            f"{supported}: upgrade Pursuit"
        )


def validate_settings[S: Settings](
    model: type[S], data: Any, origin: str, context: Any = None
) -> S:
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        problems = [_describe_error(model, details) for details in error.errors()[:5]]
        raise InputError(f"{origin}: " + "; ".join(problems)) from None


def _describe_error(model: type[Settings], error: ErrorDetails) -> str:
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] == "extra_forbidden":
        known = _list_keys(model, error["loc"][:-1])
        close = difflib.get_close_matches(str(error["loc"][-1]).lower(), known, n=1)
        hint = f"did you mean `{close[0]}`?" if close else "the keys here are " + ", ".join(known)
        return f"unknown key `{key}` ({hint})"
    if error["type"] == "missing":
        return f"`{key}` is missing"
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if error["type"] == "model_type":
        message = "should hold the keys " + ", ".join(_list_keys(model, error["loc"]))
    elif error["type"] == "tuple_type":
        message = "should be a list, such as [1, 2, 3]"
    value = error["input"]
    got = f" (got {value!r:.60})" if isinstance(value, str | int | float | None) else ""
    return f"`{key}`: {message}{got}" if key else message


def _list_keys(model: Any, location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        model = get_args(model)[0] if isinstance(part, int) else model.model_fields[part].annotation
        model = get_args(model)[0] if isinstance(model, UnionType) else model  # an optional section
    return list(model.model_fields)


def broadcast_scalar(count: int) -> BeforeValidator:
    return BeforeValidator(lambda v: (v,) * count if isinstance(v, int | float | str) else v)


def require_ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("a range runs from its lowest value to its highest")
    return pair
