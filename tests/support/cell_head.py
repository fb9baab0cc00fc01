"""A user's decoder, for a head with objectness, a box and class scores in each cell."""

import numpy as np


def decode(outputs, settings):
    head = next(iter(outputs.values()))[0]
    cells, side = head.shape[1], settings.get("side", 352)
    rows, columns = np.mgrid[:cells, :cells]
    score = np.maximum(head[0], 0) ** 0.6 * np.maximum(head[5:].max(axis=0), 0) ** 0.4
    x, y = (columns + np.tanh(head[1])) / cells, (rows + np.tanh(head[2])) / cells
    w, h = 1 / (1 + np.exp(-head[3:5]))
    corners = np.stack([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * side
    return np.concatenate([corners, [score, head[5:].argmax(axis=0)]]).reshape(6, -1).T
