"""The geometry that convolutions and poolings share."""

from typing import Any, NamedTuple

from ai_edge_litert.schema_py_generated import Padding

from edgekit.convert.tflite.graph import Unsupported
from edgekit.convert.tflite.node import Node
from edgekit.convert.tflite.views import View

NHWC = (0, 2, 3, 1)


class Window(NamedTuple):
    """How a kernel slides along one axis."""

    length: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    ceil: bool = False

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        room = self.length + self.before + self.after - self.reach
        count = (-(-room // self.stride) if self.ceil else room // self.stride) + 1
        starts_in_padding = (count - 1) * self.stride >= self.length + self.before
        return count - 1 if self.ceil and starts_in_padding else count

    @property
    def used(self) -> tuple[int, int]:
        """The padding that some window covers."""
        end = (self.positions - 1) * self.stride + self.reach
        return self.before, max(end - self.before - self.length, 0)

    def same(self, lower: bool = False) -> "Window":
        count = -(-self.length // self.stride)
        total = max((count - 1) * self.stride + self.reach - self.length, 0)
        before = total - total // 2 if lower else total // 2
        return self._replace(before=before, after=total - before, ceil=False)


def as_picture(x: View) -> View:
    """N x C x H x W, where a signal has a height of 1."""
    if x.rank not in (3, 4):
        raise Unsupported(f"has {x.rank - 2} spatial axes, and only 1 or 2 are lowered")
    return x if x.rank == 4 else x.reshape(*x.shape[:2], 1, x.shape[2])


def like_input(result: View, x: View) -> View:
    return result if x.rank == 4 else result.reshape(*result.shape[:2], result.shape[3])


def windows_of(node: Node, kernel: Any) -> list[Window]:
    """For the height and the width."""
    as_picture(node[0])
    lengths, mode = node[0].shape[2:], node.get("auto_pad", "NOTSET")
    count = len(lengths)
    pads = node.get("pads", [0] * 2 * count) if mode == "NOTSET" else [0] * 2 * count
    steps = [node.get(name, [1] * count) for name in ("strides", "dilations")]
    rows = zip(lengths, kernel, *steps, pads[:count], pads[count:], strict=True)
    windows = [Window(*row)._replace(ceil=bool(node.get("ceil_mode"))) for row in rows]
    if mode.startswith("SAME"):
        windows = [window.same(mode == "SAME_LOWER") for window in windows]
    if min(pads) < 0:
        raise Unsupported("has negative padding")
    return [Window(1)] * (2 - count) + windows


def built_in_padding(windows: list[Window]) -> int | None:
    """TFLite's padding mode for these windows, if one fits."""
    if min(window.positions for window in windows) < 1:
        raise Unsupported("has a kernel that is larger than its input")
    if not any(any(window.used) for window in windows):
        return int(Padding.VALID)
    # With a stride that skips the last pixels, SAME's padding would be negative. The XNNPACK in
    # tflite-runtime 2.14 then gives wrong numbers.
    if any((w.positions - 1) * w.stride + w.reach < w.length for w in windows):
        return None
    if all((w.positions, w.before) == (w.same().positions, w.same().before) for w in windows):
        return int(Padding.SAME)
    return None


def picture_pads(windows: list[Window]) -> list[tuple[int, int]]:
    return [(0, 0), (0, 0), *(window.used for window in windows)]
