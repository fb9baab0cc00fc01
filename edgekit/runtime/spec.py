"""What goes into a model and how to read what comes out. Plain data, stored in the manifest."""

from typing import Any, Dict, NamedTuple, Optional, Sequence


class InputSpec(NamedTuple):
    """The source model's view of a picture: ``value = (pixel * scale - mean) / std``."""

    width: int
    height: int
    color: str = "rgb"  # rgb | bgr | gray
    resize: str = "stretch"  # stretch | crop | letterbox
    align: str = "center"  # center | top-left
    pad: int = 114
    crop: float = 1.0
    scale: float = 1 / 255
    mean: Sequence[float] = (0.0,)  # one value, or one a channel in `color` order
    std: Sequence[float] = (1.0,)
    reduce_jpeg: bool = True


class Feed(NamedTuple):
    """The tensor that one model file takes, always with a batch of 1.

    With ``pixels`` it is the resized picture itself, because the graph normalises it. Otherwise it
    holds the values of `InputSpec`, quantized as ``round(value / scale) + zero_point`` if
    ``scale`` is set.
    """

    name: str
    layout: str = "nchw"  # nchw | nhwc
    dtype: str = "float32"
    # The channel order, where it is not the source model's. `bgra` has a fourth channel of 255.
    color: Optional[str] = None
    pixels: bool = False
    scale: Optional[float] = None
    zero_point: int = 0


class Task(NamedTuple):
    """Everything around the model: the same for the source and for each conversion of it."""

    kind: str  # classify | detect | segment | raw
    input: InputSpec
    output: Dict[str, Any]  # the recipe's `output` section with its defaults filled in
    labels: Sequence[str] = ()
