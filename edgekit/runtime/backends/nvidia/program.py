"""A PyTorch module from a list of steps and its weights, for any torch from 1.10 on.

torch2trt converts by watching Python calls. So it sees nothing in TorchScript, and a user's pickled
class would need their code and their Python on the board. Every call below has a torch2trt
converter, and is looked up when it is made, because torch2trt swaps the functions meanwhile.
"""

import json
import os
from typing import Any, Callable, Dict, Tuple

import numpy as np
import torch
from torch.nn import functional

PROGRAM_FILE, WEIGHTS_FILE = "program.json", "weights.npz"

_CALLS: Dict[str, Callable[..., Any]] = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x / y,
    "pow": lambda x, y: x**y,
    "cat": lambda *tensors, dim: torch.cat(tensors, dim=dim),
    "layer_norm": lambda x, *affine, shape, eps: functional.layer_norm(x, shape, *affine, eps=eps),
    "permute": lambda x, order: x.permute(*order),
    "reshape": lambda x, shape: x.reshape(*shape),
    "slice": lambda x, ranges: x[tuple(slice(*each) for each in ranges)],
    # The converters of these read some arguments only by their place.
    "pad": lambda x, pads: functional.pad(x, pads),
    "clamp_min": lambda x, bound: torch.clamp_min(x, bound),
    "clamp_max": lambda x, bound: torch.clamp_max(x, bound),
}
_LAYERS = ("Conv2d", "ConvTranspose2d")  # before 2024, torch2trt knew these best as modules


class Program(torch.nn.Module):
    """A step's `call` is one of `_CALLS` or `_LAYERS`, `torch.NAME` or `functional.NAME`."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        with open(os.path.join(folder, PROGRAM_FILE)) as file:
            self.program = json.load(file)
        with np.load(os.path.join(folder, WEIGHTS_FILE)) as arrays:
            for name in arrays.files:
                self.register_buffer(name, torch.tensor(arrays[name]))
        for place, step in enumerate(self.program["steps"]):
            options = {
                k: tuple(v) if isinstance(v, list) else v for k, v in step["options"].items()
            }
            step["options"] = options
            if step["call"] in _LAYERS:
                layer = getattr(torch.nn, step["call"])(**options)
                for key, name in zip(("weight", "bias"), step["inputs"][1:]):
                    setattr(layer, key, torch.nn.Parameter(getattr(self, name), False))
                    delattr(self, name)
                self.add_module(f"layer{place}", layer)
        self.eval()

    def forward(self, images: Any) -> Tuple[Any, ...]:
        values = {self.program["input"]: images}
        for place, step in enumerate(self.program["steps"]):
            if step["call"] in _LAYERS:
                result = getattr(self, f"layer{place}")(values[step["inputs"][0]])
            else:
                tensors = [values[n] if n in values else getattr(self, n) for n in step["inputs"]]
                space, _, name = step["call"].rpartition(".")
                home = {"torch": torch, "functional": functional}.get(space)
                result = (getattr(home, name) if home else _CALLS[name])(
                    *tensors, **step["options"]
                )
            values[step["output"]] = result
        return tuple(values[name] for name in self.program["outputs"])
