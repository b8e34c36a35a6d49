"""The classical models and encoders of ai.onnx.ml. Where ONNX is vague, they do as ORT does."""
