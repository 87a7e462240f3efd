"""Blocks on the cluster behind joblib's Dask backend.

joblib would send the model again for each round of blocks, to one worker, and lose it with that
worker. Here every worker gets it once, for as long as the explainer lives.
"""

import io
import pickle
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

_LARGE_BYTES = 10_000

# For each client, the futures of what its workers already hold, by the id of the original.
_sent: weakref.WeakKeyDictionary[Any, dict[int, Any]] = weakref.WeakKeyDictionary()


class Lasting:
    """Marks a class whose objects never change, so that a worker may keep its copy.

    Large read-only arrays are kept too.
    """


def cluster_answers(
    client: Any, work: Callable[[Any], Any], blocks: Sequence[Any]
) -> Iterator[Any]:
    pickled, lasting = _pickle_apart(work)
    parts = [_send_once(client, part) for part in lasting]
    parcel = _send(client, pickled)
    futures = [client.submit(_call, parcel, parts, block, pure=False) for block in blocks][::-1]
    try:
        while futures:
            yield futures.pop().result()
    finally:
        client.cancel(futures)


def _pickle_apart(work: object) -> tuple[bytes, list[object]]:
    import cloudpickle

    lasting: list[object] = []

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: object) -> int | None:
            is_fixed_array = (
                isinstance(part, np.ndarray)
                and not part.flags.writeable
                and part.nbytes > _LARGE_BYTES
            )
            if not is_fixed_array and not isinstance(part, Lasting):
                return None
            lasting.append(part)
            return len(lasting) - 1

    stream = io.BytesIO()
    Pickler(stream).dump(work)
    return stream.getvalue(), lasting


def _call(pickled: bytes, lasting: list[object], block: Any) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return lasting[position]

    return Unpickler(io.BytesIO(pickled)).load()(block)


def _send(client: Any, part: object) -> Any:
    return client.scatter([part], broadcast=True, hash=False)[0]


def _send_once(client: Any, part: object) -> Any:
    sent = _sent.setdefault(client, {})
    if id(part) not in sent or sent[id(part)].status != "finished":
        sent[id(part)] = _send(client, part)
        weakref.finalize(part, sent.pop, id(part), None)
    return sent[id(part)]
