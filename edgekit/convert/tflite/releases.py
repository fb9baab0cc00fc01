"""When each op version reached TensorFlow Lite."""

from functools import cache

Release = tuple[int, ...]

OLDEST: Release = (2, 5)
# LiteRT. It follows the last tflite-runtime, 2.14, though its own numbers start again from 1.
NEWEST: Release = (2, 15)

# The first version of each op that the release before did not load. From 2.8 on, this is what the
# published wheels do; the first two rows are from TensorFlow's own table.
_NEW_IN: dict[Release, str] = {
    (2, 6): (
        "ABS:4 ADD:4 ASSIGN_VARIABLE:1 BROADCAST_ARGS:1 CONV_3D_TRANSPOSE:1 MUL:5 PAD:4 PADV2:4 "
        "READ_VARIABLE:1 REDUCE_ALL:1 REDUCE_PROD:2 STRIDED_SLICE:6 VAR_HANDLE:1"
    ),
    (2, 7): "CAST:2 DEQUANTIZE:5 QUANTIZE:3",
    (2, 8): ("BUCKETIZE:1 CAST:3 GELU:1 MULTINOMIAL:1 RANDOM_UNIFORM:1 TILE:3 WHERE:2"),
    (2, 9): ("ARG_MAX:3 ARG_MIN:3 CAST:4 CONV_2D:6 DYNAMIC_UPDATE_SLICE:1 GELU:2"),
    (2, 10): (
        "ATAN2:1 RELU_0_TO_1:1 UNSORTED_SEGMENT_MAX:1 UNSORTED_SEGMENT_PROD:1 "
        "UNSORTED_SEGMENT_SUM:1"
    ),
    (2, 11): ("MUL:6 SIGN:1 UNSORTED_SEGMENT_MIN:1"),
    (2, 12): (
        "ABS:5 CONV_2D:7 FILL:4 SELECT:3 SIGN:2 TRANSPOSE:6 TRANSPOSE_CONV:4 "
        "UNIDIRECTIONAL_SEQUENCE_LSTM:4"
    ),
    (2, 13): (
        "ADD:5 BATCH_TO_SPACE_ND:4 BITCAST:1 BITWISE_XOR:1 CAST:5 DEPTHWISE_CONV_2D:7 EQUAL:4 "
        "EXP:2 FLOOR_DIV:3 FLOOR_MOD:2 FULLY_CONNECTED:10 GATHER:6 GATHER_ND:4 "
        "GREATER_EQUAL:3 LESS:3 MIRROR_PAD:3 MUL:7 RIGHT_SHIFT:1 SPACE_TO_BATCH_ND:4 "
        "TOPK_V2:3"
    ),
    (2, 14): ("CONCATENATION:4 PACK:4 RANGE:2 SELECT:4 SELECT_V2:2 SLICE:6 STRIDED_SLICE:7"),
    NEWEST: (
        "ADD:6 BATCH_MATMUL:5 BROADCAST_TO:4 CAST:6 CONCATENATION:5 CONV_2D:8 COS:2 "
        "DEQUANTIZE:6 DILATE:1 DYNAMIC_UPDATE_SLICE:2 EMBEDDING_LOOKUP:4 EQUAL:5 FILL:5 "
        "FULLY_CONNECTED:11 GATHER:7 GATHER_ND:5 GELU:3 GREATER:3 LOG:2 MUL:8 NOT_EQUAL:4 "
        "PACK:5 PAD:5 PADV2:5 QUANTIZE:4 REDUCE_WINDOW:1 REVERSE_V2:4 RSQRT:3 SIN:2 SLICE:7 "
        "SOFTMAX:4 SPLIT:5 SPLIT_V:3 SQRT:2 TRANSPOSE:7 TRANSPOSE_CONV:5 UNPACK:5"
    ),
}


@cache
def first_release(code: str, version: int) -> Release:
    if code.startswith("STABLEHLO"):
        return NEWEST
    found = OLDEST
    for release, text in _NEW_IN.items():
        firsts = dict(entry.split(":") for entry in text.split())
        if code in firsts and int(firsts[code]) <= version:
            found = release
    return found
