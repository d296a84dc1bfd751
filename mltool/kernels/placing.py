"""Lowering Sammon's stress by majorisation. A map has three coordinates; one that starts at zero stays there."""

import numpy as np


# pythran export improve_places(float64[:,:] order(C), int, float64[:,:] order(C), float64[:,:] order(C), int, float)
def improve_places(
    places: np.ndarray, first: int, anchors: np.ndarray, closeness: np.ndarray, steps: int, stride: float
) -> float:
    """Move places from `first` on, in turn. Returns the sum of (apart - true)² / true - true before their last steps.

    `closeness` is one over each of those places' true distance to each anchor, or zero to skip the anchor. The
    anchors may be the places themselves. Any `stride` below two lowers the stress.
    """
    total = 0.0
    for place in range(first, first + len(closeness)):
        stress = 0.0
        for _ in range(steps):
            x, y, z = places[place, 0], places[place, 1], places[place, 2]
            push_x, push_y, push_z, mass, stress = 0.0, 0.0, 0.0, 0.0, 0.0
            for anchor in range(len(anchors)):
                weight = closeness[place - first, anchor]
                if weight > 0.0:
                    from_x, from_y, from_z = x - anchors[anchor, 0], y - anchors[anchor, 1], z - anchors[anchor, 2]
                    apart = np.sqrt(from_x * from_x + from_y * from_y + from_z * from_z)
                    force = 1.0 / apart - weight if apart > 0.0 else 0.0
                    push_x += force * from_x
                    push_y += force * from_y
                    push_z += force * from_z
                    mass += weight
                    stress += apart * (apart * weight - 2.0)
            if mass > 0.0:
                places[place, 0] = x + stride * push_x / mass
                places[place, 1] = y + stride * push_y / mass
                places[place, 2] = z + stride * push_z / mass
        total += stress
    return total
