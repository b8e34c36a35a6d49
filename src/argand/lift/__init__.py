"""From a program back to ONNX: the inverse of `lower`."""

from argand.lift.bodies import has_body, write_body
from argand.lift.standard import standard_form
from argand.lift.steps import lift, native_form
