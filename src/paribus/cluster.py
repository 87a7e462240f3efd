"""Blocks on the cluster behind joblib's Dask backend.

joblib would send the model again for each round of blocks, to one worker, and lose it with that
worker. Nor will scattering do: Dask drops spare copies of its data every few seconds. So the model
goes in a plugin, which every worker keeps, and which the scheduler gives to any that joins later.
"""

import io
import pickle
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle
from distributed import WorkerPlugin, get_worker

from paribus.lasting import is_lasting

# For each client, the names of what its workers already hold, by the id of the original.
_sent: weakref.WeakKeyDictionary[Any, dict[int, str]] = weakref.WeakKeyDictionary()


class _Held(WorkerPlugin):
    def __init__(self, part: object) -> None:
        self.part = part


def cluster_answers(
    client: Any, work: Callable[[Any], Any], blocks: Sequence[Any]
) -> Iterator[Any]:
    in_use: list[object] = []  # so that none is collected, and taken back, before the end
    parcel = _send(client, _pickled_without_lasting(client, work, in_use))
    futures = [client.submit(_call, parcel, block, pure=False) for block in blocks][::-1]
    try:
        while futures:
            yield futures.pop().result()
    finally:
        client.cancel(futures)
        _take_back(client, parcel)


def _pickled_without_lasting(client: Any, work: object, in_use: list[object]) -> bytes:
    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: object) -> str | None:
            if not is_lasting(part):
                return None
            in_use.append(part)
            return _send_once(client, part)

    stream = io.BytesIO()
    Pickler(stream).dump(work)
    return stream.getvalue()


def _call(parcel: str, block: Any) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return _held(name)

    return Unpickler(io.BytesIO(_held(parcel))).load()(block)


def _held(name: str) -> Any:
    plugin: Any = get_worker().plugins[name]
    return plugin.part


def _send(client: Any, part: object) -> str:
    name = f"paribus-{uuid.uuid4().hex}"
    client.register_plugin(_Held(part), name)
    return name


def _send_once(client: Any, part: object) -> str:
    sent = _sent.setdefault(client, {})
    if id(part) not in sent:
        sent[id(part)] = _send(client, part)
        weakref.finalize(part, _forget, weakref.ref(client), id(part))
    return sent[id(part)]


def _forget(client_reference: Callable[[], Any], key: int) -> None:
    client = client_reference()
    if client is not None and (name := _sent[client].pop(key, None)):
        _take_back(client, name)


def _take_back(client: Any, name: str) -> None:
    """Without waiting, as the garbage collector may call this on any thread."""

    async def unregister() -> None:
        with suppress(Exception):  # the cluster may be closing, which frees it as well
            await client.unregister_worker_plugin(name)

    if client.status == "running":
        client.loop.add_callback(unregister)
