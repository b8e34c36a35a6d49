"""The files that commands read and write: arrays, JSON, ONNX tensors and audio."""
