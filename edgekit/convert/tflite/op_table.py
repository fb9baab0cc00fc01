"""The table of ops in docs/tflite.md: `python -m edgekit.convert.tflite.op_table` prints it."""

import inspect
from collections import defaultdict

from edgekit.convert.tflite.lower import EXPANDED
from edgekit.convert.tflite.ops import HANDLERS


def op_table() -> str:
    ops_by_text = defaultdict(list)
    for op in sorted({*HANDLERS, *EXPANDED}):
        text = inspect.getdoc(HANDLERS[op]) if op in HANDLERS else "Rewritten in the other ops."
        ops_by_text[" ".join((text or "").split())].append(op)
    rows = [f"| {', '.join(ops)} | {text} |" for text, ops in ops_by_text.items()]
    return "\n".join(["| ONNX | Becomes |", "|---|---|", *rows])


if __name__ == "__main__":
    print(op_table())
