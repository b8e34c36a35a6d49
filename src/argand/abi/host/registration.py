"""Registering a library's operators, and catching the mistakes that would crash a later call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from argand.abi.host import entries
from argand.abi.host.statuses import add_text, argand_host_ask, called
from argand.abi.host.writing import (
    Text,
    address_of,
    allocated,
    appended,
    failure,
    function,
    libc,
    local,
    need,
    new,
    passing_on,
    plain_slot,
    same_text,
    slot,
)
from argand.abi.records import Domain, Entry, Pairs, words_at
from argand.abi.slots import CUSTOM_OP
from argand.llvm.language import Pointer, Var, Variable, leave, literal, loop, otherwise, when
from argand.types.dtypes import INT32, INT64

_LONGEST_REPORT = 4096
_CURE = "Domains and operators must outlive the sessions that use them. Make them static."


@contextmanager
def _entries(domain: Domain) -> Iterator[Entry]:
    with loop(domain.count) as at:
        yield Entry.at(words_at(domain.entries)[at])


@contextmanager
def _domains(options: Pairs) -> Iterator[Domain]:
    with loop(options.domain_count) as at:
        yield Domain.at(words_at(options.domains)[at])


def _head(op: Var) -> Var:
    """A digest of the 16 bytes that the C library overwrites when it frees an object, less their padding."""
    return Pointer.at(op, INT32)[0].to(INT64) ^ words_at(op)[1]


@slot
def CreateCustomOpDomain(name: Text) -> Domain:
    return new(Domain, name=allocated(libc("strdup", name)))


@plain_slot
def ReleaseCustomOpDomain(domain: Domain) -> None:
    domain.is_given = 0


@slot
def CustomOpDomain_Add(domain: Domain, op: Text) -> None:
    need((get_name := words_at(op)[CUSTOM_OP["GetName"].place]).differs(0), "the operator has no GetName")
    need((name := called(get_name, op)).differs(0), "the operator's name is null")
    found = Variable(0)
    with _entries(domain) as earlier, when(earlier.op.equals(op)):
        found.value = earlier.address
    with when(found.value.equals(0)):
        found.value = new(Entry, op=op).address
        domain.entries = appended(domain.entries, domain.count, found.value)
        domain.count += 1
    entry, copy = Entry.at(found.value), allocated(libc("strdup", name))
    libc("free", entry.name)
    entry.name, entry.head, entry.stack_bottom = copy, _head(op), local()


@slot
def AddCustomOpDomain(options: Pairs, domain: Domain) -> None:
    with _domains(options) as earlier, when(earlier.address.equals(domain.address)):
        leave(literal(0))
    options.domains = appended(options.domains, options.domain_count, domain.address)
    options.domain_count += 1


@function
def argand_host_register(register: Var, given: Pairs, out: Var) -> None:
    """Call a library's `RegisterCustomOps`, and store options that have its domains. They are never freed."""
    options, report = entries.copied(given), local(_LONGEST_REPORT // 8)
    options.is_given, words_at(out)[0], words_at(report)[0] = 0, options.address, 0
    passing_on(argand_host_ask(register, options, address_of("api_base"), 0, 0))

    def mistake(message: str, name: Var) -> None:
        add_text(report, _LONGEST_REPORT, f"\n    {message}", name)

    with _domains(options) as domain:
        with when(domain.is_given.equals(0)):
            mistake(
                "domain '%s' is a local variable: RegisterCustomOps released it on returning", domain.name
            )
        with _entries(domain) as entry:
            with when((entry.stack_bottom <= entry.op) & (entry.op <= report)):
                mistake("operator '%s' is a local variable: it lay on the stack, and is gone", entry.name)
            with otherwise(), when(_head(entry.op).differs(entry.head)):
                mistake("operator '%s' was deleted before RegisterCustomOps returned", entry.name)
    with when(libc("strlen", report).differs(0)):
        leave(failure("%s\n%s", report, _CURE))


@function
def argand_host_find(options: Pairs, domain_name: Var, name: Var, rank: Var) -> int:
    """The operator that comes after `rank` others of its domain and name, or 0."""
    earlier = Variable(0)
    with (
        _domains(options) as domain,
        when(same_text(domain.name, domain_name)),
        _entries(domain) as entry,
        when(same_text(entry.name, name)),
    ):
        with when(earlier.value.equals(rank)):
            leave(entry.op)
        earlier.value += 1
    return 0
