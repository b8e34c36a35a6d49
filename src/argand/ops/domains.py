"""The built-in domains. The modules of each family fill them in."""

from argand.ops.operator import Domain


class BuiltInDomain(Domain):
    """Its kernels are trusted not to keep or change an array, and so run with no copies."""

    built_in = True


standard = BuiltInDomain("")
ml = BuiltInDomain("ai.onnx.ml")
preview = BuiltInDomain("ai.onnx.preview")
training = BuiltInDomain("ai.onnx.preview.training")
microsoft = BuiltInDomain("com.microsoft")
own = BuiltInDomain("ai.argand")

BUILT_IN = (standard, ml, preview, training, microsoft, own)
