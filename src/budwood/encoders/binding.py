"""Joining a weightless graph to its weights. It is done once, and the result is cached."""

import logging
import os
import tempfile
from pathlib import Path

import onnx
import onnxruntime
from safetensors.numpy import load_file


def bind(graph: bytes, weights: Path, target: Path, *, int8: bool) -> None:
    """Write a runnable ONNX file to `target`, whole or not at all."""
    model = onnx.load_from_string(graph)
    tensors = load_file(weights)
    for weight in list(model.graph.input[1:]):
        model.graph.initializer.append(onnx.numpy_helper.from_array(tensors.pop(weight.name), weight.name))
        model.graph.input.remove(weight)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        bound = os.path.join(scratch, "bound.onnx")
        options = onnxruntime.SessionOptions()
        # The basic level folds constants and batch norm, and does not depend on the processor.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = bound
        options.log_severity_level = 3
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        if int8:
            _quantise(bound)
        with open(bound, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(bound, target)


def _quantise(path: str) -> None:
    from onnxruntime.quantization import quantize_dynamic

    def not_the_advice(record: logging.LogRecord) -> bool:  # to optimise first, which has been done
        return "pre-processing" not in record.getMessage()

    logging.root.addFilter(not_the_advice)
    try:
        # Seven-bit weights cannot overflow the 16-bit sums of x86 processors without VNNI.
        quantize_dynamic(path, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.root.removeFilter(not_the_advice)
