import re

import numba
import numpy as np
import pytest
from llvmlite import binding, ir

from spanbox.boost import simd
from spanbox.boost.bin_file import NEARNESS
from spanbox.boost.simd import BATCH, KINDS, LANES, PLANES
from spanbox.boost.stump_search import _sliced


@pytest.mark.parametrize("portable", [False, True])
def test_a_scan_of_compared_pixels_adds_what_plain_loops_do(monkeypatch, portable):
    if portable:  # the very code that Arm gets
        monkeypatch.setattr(simd, "_has_avx2", lambda: False)
    compare, scan = simd.compare, simd.scan

    @numba.njit
    def add_up(samples, block, rows, tables, sums):
        compare(samples, 2 * LANES, 0, LANES, len(block), block)
        scan(block, rows, tables, 0, len(rows), sums)

    random = np.random.default_rng(0)
    a = random.integers(0, 256, (80, LANES))
    steps = [0, 255, *NEARNESS, *np.add(NEARNESS, 1)]
    b = (a + random.choice(steps, a.shape) * random.choice([-1, 1], a.shape)).clip(0, 255)
    outputs = np.array([a > b, b > a, *(abs(a - b) <= limit for limit in NEARNESS)])
    nibbles = (outputs.reshape(KINDS, -1, 2, 4, LANES) << np.arange(4)[:, None]).sum(3)
    rows = random.integers(10, size=BATCH)
    for tables in (random.integers(0, 128, (BATCH, 2, 16), np.uint8), np.full((BATCH, 2, 16), 127, np.uint8)):
        sums = np.full((KINDS, LANES), 7, np.int32)
        add_up(
            _sliced(np.hstack([a, b]).astype(np.uint8), 10), np.empty((10, PLANES, LANES), np.uint8), rows, tables, sums
        )
        entries = (
            tables[entry, half][nibbles[:, row, half]].astype(int) for entry, row in enumerate(rows) for half in (0, 1)
        )
        assert np.array_equal(sums, 7 + sum(entries))


def arm_assembly(emit, *arguments):
    """Optimised as a kernel is. An argument is the bits of an array's elements, or None for a number."""
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    module = ir.Module()
    module.triple = "aarch64-unknown-linux-gnu"
    kinds = [ir.IntType(bits).as_pointer() if bits else ir.IntType(64) for bits in arguments]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), "loop")
    builder = ir.IRBuilder(function.append_basic_block())
    emit(builder, *function.args)
    builder.ret_void()
    machine = binding.Target.from_triple(module.triple).create_target_machine(opt=3)
    module.data_layout = str(machine.target_data)
    parsed = binding.parse_assembly(str(module))
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_assembly(parsed)


@pytest.mark.parametrize(
    ("emit", "arguments", "instruction", "least"),
    [
        (simd._scan, (8, 64, 8, None, None, 32), "tbl", KINDS * 2 * LANES // 16),
        (simd._compare, (8, None, None, None, None, 8), "eor", 8 * LANES // 16),
        (simd._transpose, (8, 64, None, None, 8, None), "zip[12]", 3 * 16),
    ],
)
def test_arm_gets_vector_instructions(monkeypatch, emit, arguments, instruction, least):
    monkeypatch.setattr(simd, "_has_avx2", lambda: False)
    assembly = arm_assembly(emit, *arguments)
    assert len(re.findall(rf"^\s+{instruction}\s+v\d+\.16b", assembly, re.MULTILINE)) >= least
    assert not re.search(r"\b(ldu?rb|stu?rb)\b|\.b\[| }\[", assembly)  # no byte moves by itself
