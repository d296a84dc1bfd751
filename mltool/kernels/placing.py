"""Sammon mapping: lowering its stress by majorisation.

An embedding has three coordinates here; one that starts at zero stays there.
"""

import numpy as np


# pythran export improve_places(float64[:,:] order(C), int, float64[:,:] order(C), float64[:,:] order(C), int, float)
def improve_places(
    embedding: np.ndarray, first: int, anchors: np.ndarray, inverse_distances: np.ndarray, steps: int, step_size: float
) -> float:
    """Move points from `first` on, in turn, and return the variable part of their stress before their last steps.

    embedding: (points, 3) updated.
    anchors: (anchors, 3) the points that they are placed against, which may be `embedding` itself.
    inverse_distances: (moved points, anchors) one over each true distance, or zero to skip the anchor.

    The result sums (distance - true)² / true - true. Any `step_size` below two lowers the stress.
    """
    total = 0.0
    for point in range(first, first + len(inverse_distances)):
        stress = 0.0
        for _ in range(steps):
            x, y, z = embedding[point, 0], embedding[point, 1], embedding[point, 2]
            push_x = 0.0
            push_y = 0.0
            push_z = 0.0
            total_weight = 0.0
            stress = 0.0
            for anchor in range(len(anchors)):
                weight = inverse_distances[point - first, anchor]
                if weight > 0.0:
                    from_x = x - anchors[anchor, 0]
                    from_y = y - anchors[anchor, 1]
                    from_z = z - anchors[anchor, 2]
                    distance = np.sqrt(from_x * from_x + from_y * from_y + from_z * from_z)
                    force = 1.0 / distance - weight if distance > 0.0 else 0.0
                    push_x += force * from_x
                    push_y += force * from_y
                    push_z += force * from_z
                    total_weight += weight
                    stress += distance * (distance * weight - 2.0)
            if total_weight > 0.0:
                embedding[point, 0] = x + step_size * push_x / total_weight
                embedding[point, 1] = y + step_size * push_y / total_weight
                embedding[point, 2] = z + step_size * push_z / total_weight
        total += stress
    return total
