"""The inner loops that Numba does not turn into vector instructions by itself.

In the stump search, a *block* is 32 tests side by side. Each of its rows is a byte for each test, holding the
outputs on eight samples.

`compare` and `transpose` are plain LLVM vector code that compiles for any processor. `_shuffle_scan` needs AVX2's byte
shuffle, and `_plain_scan` is its portable twin.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic, overload

from spanbox.boost.bin_file import NEARNESS
from spanbox.core.arrays import Array, Ints, Pixels
from spanbox.core.jit import inlined

LANES = 32
SQUARE = 16
KINDS = 2 + len(NEARNESS)  # a > b, b > a, and the four nearnesses
BATCH = 256  # look-ups of at most 2 x 127 that a 16-bit lane can add up
_I8, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))
_BYTES = ir.VectorType(_I8, LANES)
_WORDS = ir.VectorType(_I16, LANES // 2)


def has_byte_shuffle() -> bool:
    features = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return "+avx2" in features.split(",")


def _all(vector: Any, value: int) -> Any:
    return ir.Constant(vector, [value] * vector.count)


def _data(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each array as a pointer to its first element."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.int64)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _at(builder: Any, pointer: Any, offset: Any, vector: Any = _BYTES) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), vector.as_pointer())


def _pick(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def _compare(typing: Any, samples: Any, stride: Any, a: Any, b: Any, rows: Any, blocks: Any) -> Any:
    """Fill `blocks`, shaped `(KINDS, rows, LANES)`, for the 32 pixels from `a` against the 32 from `b`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        samples, stride, a, b, rows, blocks = _data(context, builder, signature, arguments)
        with cgutils.for_range(builder, rows) as loop:
            outputs = [_all(_BYTES, 0)] * KINDS
            for bit in reversed(range(8)):
                sample = builder.mul(builder.add(builder.mul(loop.index, _I64(8)), _I64(bit)), stride)
                x, y = (builder.load(_at(builder, samples, builder.add(sample, p)), align=1) for p in (a, b))
                above = builder.icmp_unsigned(">", x, y)
                below = builder.icmp_unsigned("<", x, y)
                distance = builder.sub(builder.select(above, x, y), builder.select(below, x, y))
                tests = [above, below, *(builder.icmp_unsigned("<=", distance, _all(_BYTES, n)) for n in NEARNESS)]
                # A true lane is -1, so subtracting it sets the bit that the doubling freed.
                outputs = [
                    builder.sub(builder.add(bits, bits), builder.sext(test, _BYTES))
                    for bits, test in zip(outputs, tests, strict=True)
                ]
            for kind, bits in enumerate(outputs):
                row = builder.add(builder.mul(rows, _I64(kind)), loop.index)
                builder.store(bits, _at(builder, blocks, builder.mul(row, _I64(LANES))), align=1)

    return types.void(samples, stride, a, b, rows, blocks), build


def _shuffle(typing: Any, block: Any, rows: Any, tables: Any, start: Any, end: Any, sums: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        block, rows, tables, start, end, sums = _data(context, builder, signature, arguments)
        shuffle = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_BYTES, [_BYTES, _BYTES]), "llvm.x86.avx2.pshuf.b"
        )
        prefetch = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.VoidType(), [_I8.as_pointer(), _I32, _I32, _I32]), "llvm.prefetch.p0"
        )
        both, odd = (cgutils.alloca_once_value(builder, _all(_WORDS, 0)) for _ in range(2))
        with cgutils.for_range(builder, end, start) as loop:
            row = builder.mul(builder.load(builder.gep(rows, [loop.index])), _I64(LANES))
            builder.call(prefetch, [builder.gep(block, [builder.add(row, _I64(2048))]), _I32(0), _I32(3), _I32(1)])
            bits = builder.load(_at(builder, block, row), align=1)
            found = _all(_BYTES, 0)
            for half, nibbles in enumerate([builder.and_(bits, _all(_BYTES, 15)), builder.lshr(bits, _all(_BYTES, 4))]):
                offset = builder.add(builder.mul(loop.index, _I64(32)), _I64(16 * half))
                table = builder.load(_at(builder, tables, offset, ir.VectorType(_I8, 16)), align=1)
                found = builder.add(
                    found, builder.call(shuffle, [_pick(builder, table, table, [*range(16)] * 2), nibbles])
                )
            # Two tests share a 16-bit lane. The odd one is summed apart, and taken out of the shared sum at the end.
            words = builder.bitcast(found, _WORDS)
            builder.store(builder.add(builder.load(both), words), both)
            builder.store(builder.add(builder.load(odd), builder.lshr(words, _all(_WORDS, 8))), odd)
        even = builder.sub(builder.load(both), builder.shl(builder.load(odd), _all(_WORDS, 8)))
        woven = _pick(builder, even, builder.load(odd), [lane // 2 + 16 * (lane % 2) for lane in range(LANES)])
        target = _at(builder, sums, _I64(0), wide := ir.VectorType(_I32, LANES))
        builder.store(builder.add(builder.load(target, align=4), builder.zext(woven, wide)), target, align=4)

    return types.void(block, rows, tables, start, end, sums), build


def _transpose(typing: Any, pixels: Any, origins: Any, first: Any, offset: Any, out: Any, stride: Any) -> Any:
    """`out[offset + p, first + s] = pixels[origins[first + s] + offset + p]`, for `p` and `s` below `SQUARE`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pixels, origins, first, offset, out, stride = _data(context, builder, signature, arguments)
        line, half = ir.VectorType(_I8, SQUARE), SQUARE // 2
        starts = (builder.load(builder.gep(origins, [builder.add(first, _I64(s))])) for s in range(SQUARE))
        lines = [builder.load(_at(builder, pixels, builder.add(start, offset), line), align=1) for start in starts]
        weaves = [[side + lane // 2 + SQUARE * (lane % 2) for lane in range(SQUARE)] for side in (0, half)]
        for _ in range(4):  # each round of weaving moves one bit of the line's number into the lane's
            lines = [_pick(builder, lines[at], lines[at + half], weave) for at in range(half) for weave in weaves]
        for p, values in enumerate(lines):
            place = builder.add(builder.mul(builder.add(offset, _I64(p)), stride), first)
            builder.store(values, _at(builder, out, place, line), align=1)

    return types.void(pixels, origins, first, offset, out, stride), build


compare, transpose, _shuffle_scan = intrinsic(_compare), intrinsic(_transpose), intrinsic(_shuffle)


@inlined
def _plain_scan(block: Pixels, rows: Ints, tables: Pixels, start: int, end: int, sums: Array) -> None:
    for entry in range(start, end):
        bits, table = block[rows[entry]], tables[entry]
        for lane in range(LANES):
            sums[lane] += np.int32(table[0, bits[lane] & 15]) + np.int32(table[1, bits[lane] >> 4])


def scan(block: Pixels, rows: Ints, tables: Pixels, start: int, end: int, sums: Array, shuffle: bool) -> None:
    """Add to each test's sum the two table entries that its byte in each of `rows[start:end]` selects."""
    raise NotImplementedError("only kernels call this")


def _choose_scan(block, rows, tables, start, end, sums, shuffle):  # type: ignore[no-untyped-def]
    vector_scan = _shuffle_scan if has_byte_shuffle() else _plain_scan  # the other would not even compile

    def either(block, rows, tables, start, end, sums, shuffle):  # type: ignore[no-untyped-def]
        if shuffle:
            vector_scan(block, rows, tables, start, end, sums)
        else:
            _plain_scan(block, rows, tables, start, end, sums)

    return either


overload(scan)(_choose_scan)
