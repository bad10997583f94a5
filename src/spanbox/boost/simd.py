"""The inner loops that Numba does not turn into vector instructions by itself, as LLVM vector code for any processor.

In the stump search, a *block* is 32 pixel pairs side by side. Each of its rows covers eight samples, with a byte for
each pair in each of four *planes*. The nearnesses lie one inside the other, so four planes hold all six kinds of test:

| Plane | Within the second nearness | Beyond it |
|---|---|---|
| `above` | a > b | a > b |
| `near` | 1 | 0 |
| `inner` | within the first nearness | within the third |
| `outer` | a = b | within the fourth |
"""

from typing import Any

from llvmlite import binding, ir

from spanbox.boost.bin_file import NEARNESS
from spanbox.core.jit import intrinsic

LANES = 32
SQUARE = 16
PLANES = 4
KINDS = 2 + len(NEARNESS)  # a > b, b > a, and the four nearnesses
BATCH = 256  # look-ups of at most 2 x 127 that a 16-bit lane can add up
_PREFETCH = 8192  # bytes ahead
_I8, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))
_BYTES, _LINE = ir.VectorType(_I8, LANES), ir.VectorType(_I8, 16)
_WORDS, _SUMS = ir.VectorType(_I16, LANES // 2), ir.VectorType(_I32, LANES)


def _has_avx2() -> bool:
    from numba.core import config

    features = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return "+avx2" in features.split(",")


def _cgutils() -> Any:
    """Numba's helpers for writing LLVM code. They are needed only while it compiles."""
    from numba.core import cgutils

    return cgutils


def _all(vector: Any, value: int) -> Any:
    return ir.Constant(vector, [value] * vector.count)


def _at(builder: Any, pointer: Any, offset: Any, vector: Any = _BYTES) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), vector.as_pointer())


def _planes(builder: Any, block: Any, row: Any) -> list[Any]:
    first = builder.mul(row, _I64(PLANES * LANES))
    return [_at(builder, block, builder.add(first, _I64(plane * LANES))) for plane in range(PLANES)]


def _pick(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(_cgutils().get_or_insert_function(builder.module, kind, name), arguments)


def _look_up(builder: Any, table: Any, nibbles: Any) -> Any:
    """Each lane's entry in a table of 16 bytes."""
    if _has_avx2():
        return _call(builder, "llvm.x86.avx2.pshuf.b", _BYTES, _pick(builder, table, table, [*range(16)] * 2), nibbles)
    # LLVM has no such operation, but knows this pattern for 16 lanes: it becomes Arm's `tbl`, or SSSE3's `pshufb`.
    halves = []
    for first in (0, 16):
        indices, entries = _pick(builder, nibbles, nibbles, [*range(first, first + 16)]), _LINE(ir.Undefined)
        for lane in map(_I32, range(16)):
            entry = builder.extract_element(table, builder.extract_element(indices, lane))
            entries = builder.insert_element(entries, entry, lane)
        halves.append(entries)
    return _pick(builder, halves[0], halves[1], [*range(LANES)])


def _compare(builder: Any, sliced: Any, stride: Any, a: Any, b: Any, rows: Any, block: Any) -> None:
    """Fill a block for the 32 pixels from `a` against the 32 from `b`, and the same in each later row.

    A row of `sliced` has a line for each bit of the pixels, so each step of a subtraction serves eight samples a lane.
    """
    with _cgutils().for_range(builder, rows) as loop:
        difference, above = [], _all(_BYTES, 0)  # b - a, and its borrow
        for bit in range(8):
            line = builder.mul(builder.add(builder.mul(loop.index, _I64(8)), _I64(bit)), stride)
            x, y = (builder.load(_at(builder, sliced, builder.add(line, pixel)), align=1) for pixel in (a, b))
            differs = builder.xor(x, y)
            difference.append(builder.xor(differs, above))
            above = builder.or_(builder.and_(differs, x), builder.and_(builder.not_(differs), above))
        # A negative difference, inverted, is one short of the distance. The borrow, as a lowest bit, makes up for it.
        twice_distance = [above, *(builder.xor(bits, above) for bits in difference)]
        equal, first, near, third, fourth = (_at_most(builder, twice_distance, 2 * n) for n in (0, *NEARNESS))
        inner, outer = (builder.xor(builder.xor(close, far), near) for close, far in ((first, third), (equal, fourth)))
        for bits, place in zip((above, near, inner, outer), _planes(builder, block, loop.index), strict=True):
            builder.store(bits, place, align=1)


def _at_most(builder: Any, number: list[Any], limit: int) -> Any:
    """Compare a number, given as its bits from the lowest, with a constant."""
    beyond = _all(_BYTES, 0)
    for place, bits in enumerate(number):
        beyond = builder.and_(beyond, bits) if limit >> place & 1 else builder.or_(beyond, bits)
    return builder.not_(beyond)


def _kinds(builder: Any, above: Any, near: Any, inner: Any, outer: Any) -> list[Any]:
    """The outputs of each kind of test, from the planes."""
    below = builder.not_(builder.or_(above, builder.and_(near, outer)))
    return [above, below, builder.and_(near, inner), near, builder.or_(near, inner), builder.or_(near, outer)]


def _scan(builder: Any, block: Any, rows: Any, tables: Any, start: Any, end: Any, sums: Any) -> None:
    """Add to each test's sum the two table entries that its byte in each of `rows[start:end]` selects."""
    # Two tests share a 16-bit lane. The odd one is summed apart, and taken out of the shared sum at the end.
    totals = [[_cgutils().alloca_once_value(builder, _all(_WORDS, 0)) for _ in range(2)] for _ in range(KINDS)]
    with _cgutils().for_range(builder, end, start) as loop:
        planes = _planes(builder, block, builder.load(builder.gep(rows, [loop.index])))
        for plane in planes[::2]:  # one for each cache line
            ahead = builder.gep(builder.bitcast(plane, _I8.as_pointer()), [_I64(_PREFETCH)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), ahead, _I32(0), _I32(3), _I32(1))
        offset = builder.mul(loop.index, _I64(32))
        low, high = (builder.load(_at(builder, tables, builder.add(offset, _I64(n)), _LINE), align=1) for n in (0, 16))
        kinds = _kinds(builder, *(builder.load(plane, align=1) for plane in planes))
        for bits, (both, odd) in zip(kinds, totals, strict=True):
            first_four = _look_up(builder, low, builder.and_(bits, _all(_BYTES, 15)))
            last_four = _look_up(builder, high, builder.lshr(bits, _all(_BYTES, 4)))
            words = builder.bitcast(builder.add(first_four, last_four), _WORDS)
            builder.store(builder.add(builder.load(both), words), both)
            builder.store(builder.add(builder.load(odd), builder.lshr(words, _all(_WORDS, 8))), odd)
    for kind, (both, odd) in enumerate(totals):
        even = builder.sub(builder.load(both), builder.shl(builder.load(odd), _all(_WORDS, 8)))
        woven = _pick(builder, even, builder.load(odd), [lane // 2 + 16 * (lane % 2) for lane in range(LANES)])
        target = _at(builder, sums, _I64(kind * LANES), _SUMS)
        builder.store(builder.add(builder.load(target, align=4), builder.zext(woven, _SUMS)), target, align=4)


def _transpose(builder: Any, pixels: Any, origins: Any, first: Any, offset: Any, out: Any, stride: Any) -> None:
    """`out[offset + p, first + s] = pixels[origins[first + s] + offset + p]`, for `p` and `s` below `SQUARE`."""
    half = SQUARE // 2
    starts = (builder.load(builder.gep(origins, [builder.add(first, _I64(s))])) for s in range(SQUARE))
    lines = [builder.load(_at(builder, pixels, builder.add(start, offset), _LINE), align=1) for start in starts]
    weaves = [[side + lane // 2 + SQUARE * (lane % 2) for lane in range(SQUARE)] for side in (0, half)]
    for _ in range(4):  # each round of weaving moves one bit of the line's number into the lane's
        lines = [_pick(builder, lines[at], lines[at + half], weave) for at in range(half) for weave in weaves]
    for p, values in enumerate(lines):
        place = builder.add(builder.mul(builder.add(offset, _I64(p)), stride), first)
        builder.store(values, _at(builder, out, place, _LINE), align=1)


compare, scan, transpose = map(intrinsic, (_compare, _scan, _transpose))
