"""Lowers ONNX to TFLite on LiteRT's schema. `lower.lower` is the way in."""
