"""The operators of ai.onnx, a module for each family."""
