"""Starting onnxruntime, the same way for every graph."""

from pathlib import Path
from typing import Any


def start_session(graph: Path | bytes) -> Any:
    """A session that threads may share."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # one image a core is faster than all cores on one image
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
