"""ONNX Runtime on the CPU."""

import os
from typing import Any, Dict, Optional, Union

import onnxruntime as ort

from edgekit.runtime.backends.base import Arrays, Backend, RunOptions
from edgekit.runtime.manifest import Manifest


class OnnxBackend(Backend):
    def __init__(self, model: Union[str, bytes], threads: Optional[int] = None) -> None:
        options = ort.SessionOptions()
        options.log_severity_level = 4  # errors arrive as exceptions
        # ONNX Runtime's own default counts the machine's cores and ignores the affinity mask.
        options.intra_op_num_threads = threads or _usable_cores()
        # Idle pool threads otherwise spin through the time that decoding needs their cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._threads = options.intra_op_num_threads
        self._session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._names, self._session.run(self._names, inputs)))

    def describe(self) -> Dict[str, Any]:
        return {"runtime": "onnxruntime", "version": ort.__version__, "device": "cpu"}

    def sibling(self) -> Optional[Backend]:
        # A session is thread-safe, but its callers would share one thread pool.
        return self if self._threads == 1 else None


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0


def open_backend(folder: str, manifest: Manifest, options: RunOptions) -> Backend:
    return OnnxBackend(os.path.join(folder, manifest.model_file), options.threads)
