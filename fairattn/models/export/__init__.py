"""Writing a model as ONNX, and running that without torch."""
