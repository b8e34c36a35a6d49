"""The com.microsoft operators that ONNX Runtime's optimiser and quantisers leave in models."""
