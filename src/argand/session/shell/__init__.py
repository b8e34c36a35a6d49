"""What imitates ONNX Runtime's API: options, providers, values, bindings and descriptions."""
