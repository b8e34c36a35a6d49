"""Every operator of the installed ONNX is served, and docs/operators.md says how."""

import re

import pytest
from onnx import defs

from argand.ops.catalogue import Catalogue
from scripts import operators_page

DOMAINS = [("", 7, defs.onnx_opset_version()), ("ai.onnx.ml", 1, defs.onnx_ml_opset_version())]


def schemas_in_force(domain, first, last):
    for name in operators_page.schemas(domain):
        for version in range(first, last + 1):
            if defs.has(name, version, domain):
                yield version, defs.get_schema(name, version, domain)


def test_the_page_is_current():
    assert operators_page.PAGE.read_text() == operators_page.page(), "run `make docs`"


@pytest.mark.parametrize(("domain", "first", "last"), DOMAINS)
def test_every_operator_resolves_at_every_version(domain, first, last):
    missing = [
        (schema.name, version)
        for version, schema in schemas_in_force(domain, first, last)
        if not operators_page.how_it_runs(domain, schema.name, version, schema)
    ]
    assert not missing


@pytest.mark.parametrize(("domain", "first", "last"), DOMAINS)
def test_kernels_take_every_attribute_of_their_schemas(domain, first, last):
    catalogue, unknown = Catalogue(), set()
    for version, schema in schemas_in_force(domain, first, last):
        if operator := catalogue.find(domain, schema.name, version):
            taken = {name for kernel in operator.kernels for name in (*kernel.attributes, *operator.promoted)}
            unknown |= {(schema.name, name) for name in schema.attributes.keys() - taken}
    assert not unknown


def test_each_of_orts_own_operators_is_served_whole_or_named():
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    catalogue, absent, partly = Catalogue(), set(), set()
    for schema in get_all_operator_schema():
        if schema.domain not in ("", "com.microsoft") or defs.has(schema.name, domain=schema.domain):
            continue
        if not (operator := catalogue.find(schema.domain, schema.name, schema.since_version)):
            absent.add(schema.name)
            continue
        kernel = operator.kernels[0]
        variadic = any(port.variadic for port in kernel.inputs)
        ports = [
            *([] if variadic else schema.inputs[len(kernel.inputs) :]),
            *schema.outputs[len(kernel.outputs) :],
        ]
        partly |= {port.name for port in ports} | (schema.attributes.keys() - kernel.attributes.keys())
    limits, _, listed = operators_page.INTRODUCTION.read_text().partition(
        "## ORT's operators that are absent"
    )
    assert absent <= set(re.findall(r"\w+", listed))
    assert not set(re.findall(r"\w+", listed)) & catalogue.names("com.microsoft")
    assert partly <= set(re.findall(r"`(\w+)`", limits))
