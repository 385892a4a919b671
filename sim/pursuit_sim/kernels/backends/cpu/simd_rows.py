"""A whole image row as one value, which a CPU keeps in its vector registers.

It mixes with float32 in arithmetic, so the per-pixel functions of `ray_casting` take a row too.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from pursuit_sim.constants import IMAGE_SIZE
from pursuit_sim.kernels.sensors.ray_casting import limit_range, where


class _Row(types.Type):
    def __init__(self, item: Any) -> None:
        super().__init__(f"row of {item}")
        self.vector = ir.VectorType(item, IMAGE_SIZE)


@register_model(_Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Row) -> None:
        super().__init__(manager, kind, kind.vector)


_VALUES, _BOOLEANS = _Row(ir.FloatType()), _Row(cgutils.bool_t)
_BITS = ir.VectorType(cgutils.int32_t, IMAGE_SIZE)
_MIXED = [(_VALUES, _VALUES), (_VALUES, types.float32), (types.float32, _VALUES)]


def _broadcast_scalar(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(_VALUES.vector(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _BITS(None))


def _define_operator(
    function: Any, cases: list[Any], result: _Row, emit: Callable[..., Any]
) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        metadata = {"target": "cpu"}  # noqa: RUF012  (and so tried before the one for scalars)

        def generic(self, kinds: Any, _: Any) -> Any:
            return result(*kinds) if kinds in cases else None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *(_broadcast_scalar(builder, value) for value in arguments))

    for kinds in cases:
        lower_builtin(function, *kinds)(generate_code)


def _make_integer_selector(compare: Any, order: str) -> Callable[..., Any]:
    """Compare floats as integers, which is twice as fast, but wrong for two negative values."""

    def emit_select(builder: Any, *pair: Any) -> Any:
        a, b = (builder.bitcast(row, _BITS) for row in pair)
        return builder.bitcast(builder.select(compare(builder, order, a, b), a, b), _VALUES.vector)

    return emit_select


_define_operator(operator.add, _MIXED, _VALUES, ir.IRBuilder.fadd)
_define_operator(operator.mul, _MIXED, _VALUES, ir.IRBuilder.fmul)
_define_operator(operator.truediv, _MIXED, _VALUES, ir.IRBuilder.fdiv)
_define_operator(
    operator.le, _MIXED, _BOOLEANS, lambda builder, a, b: builder.fcmp_ordered("<=", a, b)
)
_define_operator(operator.and_, [(_BOOLEANS, _BOOLEANS)], _BOOLEANS, ir.IRBuilder.and_)
_define_operator(max, _MIXED, _VALUES, _make_integer_selector(ir.IRBuilder.icmp_signed, ">"))
_define_operator(min, _MIXED, _VALUES, _make_integer_selector(ir.IRBuilder.icmp_signed, "<"))
_define_operator(
    limit_range, _MIXED, _VALUES, _make_integer_selector(ir.IRBuilder.icmp_unsigned, "<")
)
_define_operator(where, [(_BOOLEANS, *pair) for pair in _MIXED], _VALUES, ir.IRBuilder.select)


@intrinsic
def make_index_vector(_: Any) -> Any:
    """Return the row 0, 1, 2 and so on."""
    return _VALUES(), lambda *_: _VALUES.vector(list(range(IMAGE_SIZE)))


def _get_row_address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    items = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(items, _VALUES.vector.as_pointer()), [index])


@intrinsic
def get_row(_: Any, array: Any, index: Any) -> Any:
    """Load row `index` of a flat, contiguous float32 array."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_row_address(context, builder, array, *arguments), align=4)

    return _VALUES(array, types.intp), generate_code


@intrinsic
def set_row(_: Any, array: Any, index: Any, row: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[2], _get_row_address(context, builder, array, *arguments[:2]), align=4
        )

    return types.none(array, types.intp, _VALUES), generate_code
