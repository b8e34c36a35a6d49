"""The built-in domains. The modules of each family fill them in."""

from argand.ops.operator import Domain

standard = Domain("")
ml = Domain("ai.onnx.ml")
preview = Domain("ai.onnx.preview")
training = Domain("ai.onnx.preview.training")
microsoft = Domain("com.microsoft")
own = Domain("ai.argand")

BUILT_IN = (standard, ml, preview, training, microsoft, own)
