"""Every operator of the installed ONNX is served, and docs/operators.md says how."""

import pytest
from onnx import defs

from argand.ops.framework.catalogue import Catalogue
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
