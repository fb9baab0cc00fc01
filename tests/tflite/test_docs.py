from edgekit.convert.tflite.op_table import op_table
from tests.support import ROOT


def test_the_op_table_is_current():
    page = (ROOT / "docs/tflite.md").read_text()
    assert f"\n\n{op_table()}\n\n" in page, "paste `python -m edgekit.convert.tflite.op_table`"
