"""The processor's measured peak, and the share of it that each large model reaches."""

import ctypes
import math
from collections.abc import Callable
from functools import partial

import llvmlite.binding as llvm
import onnx
from llvmlite import ir

from argand.cli.measure import race
from benchmarks.models import Model
from benchmarks.report import Report
from benchmarks.runtimes import open_model

_LARGE = ("minilm", "resnet50", "mobilenet_v2", "piper", "kokoro")
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_STEPS = 1_000_000


def measure(report: Report) -> None:
    report.table(
        "Share of the peak",
        "One thread, float32. The peak is a loop of independent fused multiply-adds in registers, timed in "
        "turn with each model. Work is that of the model's products and convolutions done directly, so an "
        "algorithm that needs fewer multiplications can pass 100%.",
        ["Model", "GFLOP", "Peak, GFLOP/s", "Argand, GFLOP/s", "Argand's share", "ORT's share"],
    )
    loop, loop_work = fma_loop()
    for model in report.models(lambda model: model.name in _LARGE):
        with report.case(model.name):
            work, feeds = operations(model), model.feeds()
            calls = {
                name: partial(open_model(name, model.path(), 1, feeds), feeds) for name in ("Argand", "ORT")
            }
            times = race({"peak": loop, **calls}, report.seconds)
            peak, ours, theirs = loop_work / times["peak"], work / times["Argand"], work / times["ORT"]
            rates = f"{peak / 1e9:.0f}", f"{ours / 1e9:.0f}"
            report.row(model.name, f"{work / 1e9:.2f}", *rates, f"{ours / peak:.0%}", f"{theirs / peak:.0%}")


def operations(model: Model) -> int:
    """Two for each multiply-add. The shapes are read off a real run, since some depend on the data."""
    proto = onnx.load(model.path())
    nodes = [node for node in proto.graph.node if node.op_type in _PRODUCTS]
    shapes = {tensor.name: tuple(tensor.dims) for tensor in proto.graph.initializer}
    names = sorted({name for node in nodes for name in (*node.input[:2], node.output[0])} - shapes.keys())
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = open_model("ORT", proto.SerializeToString(), 1)(model.feeds())
    shapes |= {name: value.shape for name, value in zip(names, values)}
    return 2 * sum(_multiply_adds(node, shapes) for node in nodes)


def _multiply_adds(node: onnx.NodeProto, shapes: dict[str, tuple[int, ...]]) -> int:
    x, weights, y = (shapes[name] for name in (*node.input[:2], node.output[0]))
    match node.op_type:
        case "Conv":
            return math.prod(y) * math.prod(weights[1:])
        case "ConvTranspose":
            return math.prod(x) * math.prod(weights[1:])
        case "Gemm":
            return math.prod(x) * y[1]
    return math.prod(y) * x[-1]


def fma_loop() -> tuple[Callable[[], object], int]:
    """The loop and its operations. It is plain LLVM, so that the yardstick owes nothing to Argand."""
    features = llvm.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    # Enough sums to cover the latency of every pipe, and few enough to stay in registers.
    count = 12 if lanes == 8 else 24
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(llvm.get_host_cpu_name(), features.flatten())
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(_fma_module(lanes, count))), machine)
    engine.finalize_object()
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("spin"))
    function.engine = engine  # The code lives only as long as its engine.
    size = lanes * (count + 1)
    return partial(function, (ctypes.c_float * size)(*[1e-3] * size)), 2 * lanes * count * _STEPS


def _fma_module(lanes: int, count: int) -> ir.Module:
    module, vector, integer = ir.Module(), ir.VectorType(ir.FloatType(), lanes), ir.IntType(64)
    fma = ir.Function(module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32")
    spin = ir.Function(module, ir.FunctionType(ir.VoidType(), [vector.as_pointer()]), "spin")
    entry, body, done = (spin.append_basic_block() for _ in range(3))
    code = ir.IRBuilder(entry)
    places = [code.gep(spin.args[0], [integer(at)]) for at in range(count + 1)]
    *starts, factor = (code.load(place, align=4) for place in places)
    code.branch(body)

    code.position_at_end(body)
    step, *sums = code.phi(integer), *(code.phi(vector) for _ in starts)
    next_step, *next_sums = (
        code.add(step, integer(1)),
        *(code.call(fma, [factor, factor, each]) for each in sums),
    )
    for phi, first, following in zip([step, *sums], [integer(0), *starts], [next_step, *next_sums]):
        phi.add_incoming(first, entry)
        phi.add_incoming(following, body)
    code.cbranch(code.icmp_signed("<", next_step, integer(_STEPS)), body, done)

    code.position_at_end(done)
    for total, place in zip(next_sums, places):
        code.store(total, place, align=4)
    code.ret_void()
    return module
