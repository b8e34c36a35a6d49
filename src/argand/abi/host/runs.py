"""Making a node's kernel and calling it, and the slots that it calls while it computes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from argand.abi.host import shapes, strings, tensors
from argand.abi.host.statuses import (
    argand_host_ask,
    argand_host_call,
    argand_host_forget,
    called,
    called_regardless,
)
from argand.abi.host.writing import (
    Text,
    address_of,
    below,
    end_of,
    fail,
    function,
    libc,
    local,
    need,
    new,
    passing_on,
    slot,
)
from argand.abi.records import Frame, Kernel, Node, Offer, Port, Tensor, Usage, words_at
from argand.abi.slots import CUSTOM_OP
from argand.cpu.runtime.workspace import Status, Word
from argand.llvm.language import Pointer, Var, Variable, call, leave, literal, loop, otherwise, select, when
from argand.program.allocation import ALIGNMENT
from argand.types.dtypes import INT32


def _field(op: Var, name: str) -> Var:
    """One of an operator's functions, or 0 if its version has no such field."""
    found = Variable(0)
    with when(Pointer.at(op, INT32)[0] >= CUSTOM_OP[name].since):
        found.value = words_at(op)[CUSTOM_OP[name].place]
    return found.value


@function
def argand_host_create(op: Var, node: Var, out: Var) -> None:
    """Store a node's `Kernel`."""
    plain, with_status = _field(op, "CreateKernel"), _field(op, "CreateKernelV2")
    need((plain | with_status).differs(0), "the operator has no CreateKernel")
    need(
        (_field(op, "KernelCompute") | _field(op, "KernelComputeV2")).differs(0),
        "the operator has no KernelCompute",
    )
    state = words_at(where := local())
    with when(plain.differs(0)):
        state[0] = called(plain, op, address_of("api"), node)
    with otherwise():
        state[0] = 0
        passing_on(argand_host_ask(with_status, op, address_of("api"), node, where))
    words_at(out)[0] = new(Kernel, op=op, node=node, state=state[0]).address


@function
def argand_host_destroy(kernel: Kernel) -> None:
    with when(kernel.address.differs(0)):
        with when((destroy := _field(kernel.op, "KernelDestroy")).differs(0)):
            called_regardless(destroy, kernel.state)
        libc("free", kernel.address)


@contextmanager
def _present(array: Var, count: Var) -> Iterator[tuple[Var, Tensor]]:
    with loop(count) as at, when((address := words_at(array)[at]).differs(0)):
        yield at, Tensor.at(address)


def _constant(frame: Frame, index: Var) -> Var:
    return Port.at(words_at(Node.at(Kernel.at(frame.kernel).node).inputs)[index]).constant


def _offer(frame: Frame, index: Var) -> Offer:
    return Offer.at(words_at(Usage.at(frame.usage).offers)[index])


@function
def argand_host_open(kernel: Kernel, usage: Usage, out: Var) -> None:
    """Store a `Frame`, which is to be closed even if this fails."""
    count = usage.input_count + usage.offer_count
    frame = new(Frame, count, tag=0, is_given=0, kernel=kernel.address, usage=usage.address)
    words_at(out)[0] = frame.address
    libc("memset", end_of(frame), 0, 8 * count)
    frame.inputs, frame.outputs = end_of(frame), end_of(frame) + 8 * usage.input_count

    def lent(dtype: Var) -> Var:
        tensor = tensors.new_tensor(dtype)
        tensor.tag = tensor.is_given = 0
        return tensor.address

    with loop(usage.input_count) as at:
        dtype = words_at(usage.dtypes)[at]
        with when(dtype.differs(0) & _constant(frame, at).equals(0)):
            words_at(frame.inputs)[at] = lent(dtype)
    with loop(usage.offer_count) as at, when((offer := _offer(frame, at)).address.differs(0)):
        words_at(frame.outputs)[at] = lent(offer.dtype)


@function
def argand_host_close(frame: Frame) -> None:
    with when(frame.address.differs(0)):
        usage = Usage.at(frame.usage)
        with _present(frame.inputs, usage.input_count + usage.offer_count) as (_, tensor):
            tensors.free_contents(tensor)
            libc("free", tensor.address)
        argand_host_forget(frame.failure)
        libc("free", frame.address)


@function
def take_inputs(frame: Frame, given: Var) -> None:
    next_word = Variable(given)
    with _present(frame.inputs, Usage.at(frame.usage).input_count) as (_, tensor):
        data, rank = words_at(next_word.value)[0], words_at(next_word.value)[1]
        passing_on(tensors.reshape(tensor, next_word.value + 16, rank))
        next_word.value += 16 + 8 * rank
        tensor.tag, tensor.data = Tensor.TAG, data
        with when((data & (ALIGNMENT - 1)).differs(0) & tensor.dtype.differs(strings.STRING)):
            passing_on(tensors.house(tensor, 0))
            libc("memcpy", tensor.data, data, tensors.GetTensorSizeInBytes(tensor))


@function
def compute(frame: Frame, given: Var) -> None:
    kernel, usage = Kernel.at(frame.kernel), Usage.at(frame.usage)
    with _present(frame.outputs, usage.offer_count) as (_, tensor):
        tensor.tag = 0
        with when(tensor.dtype.equals(strings.STRING)):
            strings.free_strings(tensor)
    passing_on(take_inputs(frame, given))
    status, frame.tag = Variable(0), Frame.TAG
    with when((with_status := _field(kernel.op, "KernelComputeV2")).differs(0)):
        status.value = argand_host_ask(with_status, kernel.state, frame, 0, 0)
    with otherwise():
        status.value = argand_host_call(
            _field(kernel.op, "KernelCompute"), kernel.state, frame, 0, 0, local()
        )
    frame.tag = 0
    with _present(frame.inputs, usage.input_count) as (_, tensor):
        tensor.tag = 0
    passing_on(status.value)
    with _present(frame.outputs, usage.offer_count) as (at, tensor):
        is_made = tensor.tag.differs(0) | _offer(frame, at).is_required.equals(0)
        need(is_made, "the kernel returned without making output %zu", at)


@function
def argand_host_invoke(frame: Frame, workspace: Var, given: Var, results: Var) -> int:
    """The function of a `program.external.Frame`. Without `results`, the outputs are read from the frame."""
    with when(frame.replays.equals(0)):
        with when(frame.failure.differs(0)):
            argand_host_forget(frame.failure)
        frame.workspace = workspace
        frame.failure = compute(frame, given)
    frame.replays = 0
    with when(frame.failure.differs(0)):
        leave(literal(Status.CALL_FAILED))
    next_word = Variable(results)
    with (
        when(results.differs(0)),
        _present(frame.outputs, Usage.at(frame.usage).offer_count) as (at, tensor),
        when(_offer(frame, at).is_wanted.differs(0)),
    ):
        words = words_at(next_word.value)
        with when(tensor.tag.equals(0) | tensor.rank.differs(words[1])):
            leave(literal(Status.GUARD_FAILED))
        words[0] = tensor.data
        with loop(tensor.rank) as axis:
            words[axis + 2] = words_at(tensor.sizes)[axis]
        next_word.value += 16 + 8 * tensor.rank
    return Status.DONE


@slot
def KernelContext_GetInputCount(context: Frame) -> Var:
    return Usage.at(context.usage).input_count


@slot
def KernelContext_GetOutputCount(context: Frame) -> Var:
    return Node.at(Kernel.at(context.kernel).node).output_count


@slot
def KernelContext_GetInput(context: Frame, index: Var) -> Var:
    found = Variable(0)
    with when(below(index, Usage.at(context.usage).input_count)):
        found.value = words_at(context.inputs)[index] | _constant(context, index)
    return found.value


@slot
def KernelContext_GetOutput(context: Frame, index: Var, sizes: Var, rank: Var) -> Var:
    found = Variable(0)
    with when(below(index, Usage.at(context.usage).offer_count)):
        found.value = words_at(context.outputs)[index]
    with when(found.value.differs(0)):
        tensor = Tensor.at(found.value)
        with when(tensor.tag.equals(0)):
            passing_on(tensors.reshape(tensor, sizes, rank))
            passing_on(tensors.house(tensor, _offer(context, index).is_roomy))
            tensor.tag = Tensor.TAG
        with otherwise():
            _check_unchanged(tensor, index, sizes, rank)
    return found.value


def _check_unchanged(tensor: Tensor, index: Var, sizes: Var, rank: Var) -> None:
    shapes.check_sizes(sizes, rank)
    differs = Variable(rank.differs(tensor.rank))
    with loop(select(differs.value, 0, rank)) as axis:
        differs.value |= words_at(sizes)[axis].differs(words_at(tensor.sizes)[axis])
    with when(differs.value):
        before, now = tensors.spelt(tensor.sizes, tensor.rank), tensors.spelt(sizes, rank)
        fail("output %zu was made as [%s], and is now asked for as [%s]", index, before, now)


@slot
def KernelContext_GetGPUComputeStream(context: Frame) -> Var:
    return literal(0)


@function
def share(job: Var, begin: Var, end: Var, thread: Var) -> None:
    """A job is a task, its data, and the first failure, after which nothing more is begun."""
    words, out = words_at(job), local()
    with loop(begin, end) as index, when((words + 2).load_atomically().equals(0)):
        status = argand_host_call(words[0], words[1], index, 0, 0, out)
        with when(status.differs(0)), when(~(words + 2).swap_if(0, status)):
            argand_host_forget(status)


@slot
def KernelContext_ParallelFor(context: Frame, task: Text, total: Var, batches: Var, data: Var) -> None:
    need(below(total, 1 << 48), "%zu is not a possible number of tasks", total)
    words = words_at(job := local(3))
    words[0], words[1], words[2] = task, data, 0
    workspace = words_at(context.workspace)
    with when((workspace[Word.THREADS] > 1) & (total > 1) & batches.differs(1)):
        call("argand_parallel", workspace, Pointer("@host.share"), Pointer.at(job), total)
    with otherwise():
        share(job, 0, total, 0)
    passing_on(words[2])
