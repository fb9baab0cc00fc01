"""Rewrites the ops that torch2trt has no converter for, or converts loosely."""

import numpy as np

from edgekit.convert.graph.expansions import EXPANSIONS
from edgekit.convert.graph.rewrite import Rule, Site

# erf(x) = tanh(a x + b x^3 + c x^5), a least-squares fit that is within 5e-5 up to the limit.
_ERF, _ERF_LIMIT = (1.128123323, 0.104144334, -0.001815418), 4


def _erf(site: Site) -> None:
    emit, (a, b, c) = site.emit, _ERF
    x = emit("Clip", site.input(0), -_ERF_LIMIT, _ERF_LIMIT)
    square = emit("Mul", x, x)
    inner = emit("Mul", square, emit("Add", emit("Mul", square, c), b))
    site.finish("Tanh", emit("Mul", x, emit("Add", inner, a)))


def _hard_sigmoid(site: Site) -> None:
    sloped = site.emit("Mul", site.input(0), site.attributes.get("alpha", 0.2))
    site.finish("Clip", site.emit("Add", sloped, site.attributes.get("beta", 0.5)), 0, 1)


def _batch_normalization(site: Site) -> None:
    scale, shift, mean, variance = (site.constant(index, "statistics") for index in range(1, 5))
    gain = scale / np.sqrt(variance + np.float32(site.attributes.get("epsilon", 1e-5)))
    along = (-1, *[1] * (site.rank(site.input(0)) - 2))
    scaled = site.emit("Mul", site.input(0), gain.reshape(along))
    site.finish("Add", scaled, (shift - mean * gain).reshape(along))


def _prelu(site: Site) -> None:
    above = site.emit("Relu", site.input(0))
    below = site.emit("Sub", site.input(0), above)
    site.finish("Add", above, site.emit("Mul", below, site.input(1)))


def _reduce_l2(site: Site) -> None:
    x = site.input(0)
    axes = site.attributes.get("axes", list(range(site.rank(x))))
    keep = site.attributes.get("keepdims", 1)
    site.finish("Sqrt", site.emit("ReduceSum", site.emit("Mul", x, x), axes, keepdims=keep))


_RULES: dict[str, Rule] = {
    **{op: rule for op, rule in EXPANSIONS.items() if op != "LayerNormalization"},
    "BatchNormalization": _batch_normalization,
    "Erf": _erf,
    "HardSigmoid": _hard_sigmoid,
    "PRelu": _prelu,
    "ReduceL2": _reduce_l2,
}


def simplify(site: Site) -> None:
    """A rule. It takes two rounds, since some rewrites give ops that have one of their own."""
    if site.node.op_type in _RULES:
        _RULES[site.node.op_type](site)
