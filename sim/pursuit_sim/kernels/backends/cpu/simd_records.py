"""Structure-of-arrays records, which run a function of one record in a CPU's vector lanes.

A block holds `LANE_COUNT` records word by word: every first word, then every second, and so on.
`get_lane` presents one of them as an ordinary record. A loop over lanes then reads and writes
adjacent words, and the compiler vectorises it with no change to the functions that it calls.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.datamodel.models import NestedArrayModel
from numba.extending import intrinsic, register_model

LANE_COUNT = 32  # several vectors, so that one's arithmetic runs while another's is awaited
_WORD_BYTES = 8  # bytes, of every field
_WORD_TYPE = ir.IntType(8 * _WORD_BYTES)


class _StridedArray(types.NestedArray):
    """An array inside a lane, whose neighbouring items are `LANE_COUNT` words apart."""

    def __init__(self, dtype: Any, shape: tuple[int, ...]) -> None:
        super().__init__(dtype, shape)
        self.layout, self.name = "A", f"strided({dtype}, {shape})"

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(LANE_COUNT * stride for stride in super().strides)


register_model(_StridedArray)(NestedArrayModel)


def _to_soa_type(kind: Any) -> Any:
    if isinstance(kind, types.Record):
        fields = [
            (name, {"type": _to_soa_type(field.type), "offset": LANE_COUNT * field.offset})
            for name, field in kind.fields.items()
        ]
        return types.Record(fields, LANE_COUNT * kind.size, aligned=True)
    if isinstance(kind, types.NestedArray):
        return _StridedArray(_to_soa_type(kind.dtype), kind.shape)
    if kind.bitwidth != 8 * _WORD_BYTES:
        raise TypeError(f"a lane cannot hold a field of type {kind}")
    return kind


def make_soa_type(layout: np.dtype[np.void]) -> Any:
    """Return the type of a block of these records, for `allocate_on_stack`."""
    return _to_soa_type(from_dtype(layout))


@intrinsic
def allocate_on_stack(_: Any, kind: Any) -> Any:
    """Allocate an uninitialised record or block on the caller's stack."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():  # not `cgutils.alloca_once`, which fills it with zeros
            memory = builder.alloca(context.get_data_type(signature.return_type))
        memory.align = 64
        return memory

    return kind.instance_type(kind), generate_code


@intrinsic
def get_lane(_: Any, block: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(_get_word_address(builder, *arguments), arguments[0].type)

    return block(block, types.intp), generate_code


def count_words(layout: np.dtype[np.void], before_field: str | None = None) -> int:
    """Return the words of a record, or of its fields that precede `before_field`."""
    assert layout.fields
    return (layout.fields[before_field][1] if before_field else layout.itemsize) // _WORD_BYTES


@intrinsic(prefer_literal=True)
def copy_words(_: Any, source: Any, target: Any, word_count: Any) -> Any:
    """Copy a constant number of leading words from a lane to an ordinary record, or back."""
    record_bytes = min(source.size, target.size)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Unrolled: the compiler would turn a loop into scatters, which take twice as long.
        for word in range(word_count.literal_value):
            read, written = (
                _get_word_address(
                    builder, record, ir.Constant(_WORD_TYPE, word * kind.size // record_bytes)
                )
                for record, kind in zip(arguments, (source, target), strict=False)
            )
            builder.store(builder.load(read), written)

    return types.none(source, target, word_count), generate_code


def _get_word_address(builder: Any, record: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(record, _WORD_TYPE.as_pointer()), [index], inbounds=True)


@intrinsic
def prefetch_for_write(_: Any, array: Any, index: Any) -> Any:
    """Begin to fetch an item's cache line for writing, and do not wait for it."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(items, [arguments[1]]), cgutils.voidptr_t)
        for_writing, to_keep, as_data = (cgutils.int32_t(flag) for flag in (1, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *3 * [cgutils.int32_t]])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, for_writing, to_keep, as_data])

    return types.none(array, types.intp), generate_code
