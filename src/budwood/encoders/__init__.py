"""Pixels to taps: frozen pretrained networks on onnxruntime."""
