"""Connected components of the dependency graph."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from outcomegate.app.distributed.components import find_components

VERTICES = st.integers(0, 30).map(lambda offset: 2**64 - 1 - offset)


@given(st.lists(st.tuples(VERTICES, VERTICES), max_size=40))
def test_find_components_maps_each_vertex_to_minimum_of_its_component(edges):
    components = {vertex: {vertex} for edge in edges for vertex in edge}
    for source, target in edges:
        merged = components[source] | components[target]
        components |= dict.fromkeys(merged, merged)

    vertices, roots = find_components(*np.array(edges, np.uint64).reshape(-1, 2).T)
    assert dict(zip(vertices.tolist(), roots.tolist(), strict=True)) == {
        vertex: min(component) for vertex, component in components.items()
    }
