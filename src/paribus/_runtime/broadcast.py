"""What need be sent to a cluster's worker only once."""

import numpy as np

_LARGE_BYTES = 10_000


class Broadcast:
    """Marks a class whose objects never change, so that a worker may keep its copy."""


def is_broadcast(part: object) -> bool:
    if isinstance(part, np.ndarray):
        return not part.flags.writeable and part.nbytes > _LARGE_BYTES
    return isinstance(part, Broadcast)
