"""The connected components of the graph in `dependency_edges`."""

import numpy as np
from numpy.typing import NDArray

Vertices = NDArray[np.uint64]


def find_components(sources: Vertices, targets: Vertices) -> tuple[Vertices, Vertices]:
    """Return every vertex of the edges from `sources` to `targets`, and the least vertex of its component."""
    vertices, indices = np.unique(np.concatenate((sources, targets)), return_inverse=True)
    left, right = indices[: len(sources)], indices[len(sources) :]
    roots = np.arange(len(vertices))
    while len(left):
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(grandparents := roots[roots], roots):
            roots = grandparents
        is_unmerged = roots[left] != roots[right]
        left, right = roots[left[is_unmerged]], roots[right[is_unmerged]]
    return vertices, vertices[roots]
