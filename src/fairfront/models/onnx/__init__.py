"""A predictor as one ONNX model."""
