"""Each op passes ONNX's own cases, or refuses one by name. It never gives a wrong number."""

import re

import numpy as np
import pytest

from edgekit.convert.tflite.graph import Unsupported
from tests.tflite.lowering import on_litert, write
from tests.tflite.onnx_cases import CLAIMED, cases_of, forms_of

ONLY_OTHER_TYPES = {"Cast", "CastLike"}  # every case has a type such as float16 or float8


@pytest.mark.parametrize("op", CLAIMED)
def test_an_op_passes_or_refuses_its_cases(op, tmp_path):
    passed = 0
    for case in cases_of(op):
        for model, inputs, expected in forms_of(case):
            try:
                path = write(model, tmp_path / "case.tflite")
            except Unsupported as error:
                assert re.match(r"(node|input|output) \S+", str(error)), case.name
                continue
            actual = on_litert(path, inputs)
            for name, wanted in expected.items():
                np.testing.assert_allclose(
                    actual[name], wanted, case.rtol, 1e-6, err_msg=case.name, strict=True
                )
            passed += 1
    assert passed or op in ONLY_OTHER_TYPES
