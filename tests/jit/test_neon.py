"""Code for 64-bit Arm compiles, though it cannot run here."""

import llvmlite.binding as llvm
import pytest

from headrace._src.base import dtypes
from headrace._src.jit import native, threads
from headrace._src.jit.assembly import Code
from headrace._src.jit.kernels.expression import Expression, Instruction, Operand
from headrace._src.jit.kernels.transpose import TransposeKernel
from headrace._src.jit.kernels.winograd import WinogradInputKernel, WinogradOutputKernel
from headrace._src.jit.target import Target
from tests.jit import harness
from tests.jit.random_graphs import IMAGE_MOVES, TENSOR_MOVES, RandomGraph

NEON = Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon,+fp-armv8")
STORED = Expression(
    (Instruction("anchor", dtypes.float32),), (Operand("result", dtypes.float32, "dense", True),)
)
_AARCH64 = 183  # The machine number in an ELF header.


def assert_compiles(text):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    content = native.object_code(text, NEON)
    assert content[:4] == b"\x7fELF" and content[18] == _AARCH64


def test_runtime_compiles():
    assert_compiles(threads.runtime_text(NEON))


@pytest.mark.parametrize("seed", range(8))
def test_kernels_compile(seed):
    graph = RandomGraph(seed, (TENSOR_MOVES, IMAGE_MOVES)[seed % 2], False)
    with harness.on_target("neon-shaped"), harness.every_path():
        plans = harness.check(graph, graph.input, tolerance=1e-4)
    assert plans
    for kernel in harness.kernels(plans):
        kernel.emit(code := Code(NEON))
        assert_compiles(code.text())


@pytest.mark.parametrize(
    "kernel",
    [
        TransposeKernel(),
        WinogradInputKernel(2),
        WinogradInputKernel(4),
        WinogradOutputKernel(4, False, STORED),
    ],
)
def test_special_kernels_compile(kernel):
    kernel.emit(code := Code(NEON))
    assert_compiles(code.text())
