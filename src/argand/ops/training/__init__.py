"""The optimisers of ai.onnx.preview.training."""
