"""Random graphs at real sizes, run through the public session, and judged by float64 and by ONNX Runtime."""
