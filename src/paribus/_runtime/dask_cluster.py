"""Blocks on the cluster behind joblib's Dask backend.

joblib would send the model again for each round of blocks, to one worker, and lose it with that
worker. Nor will scattering do: Dask drops spare copies of its data every few seconds. So the model
goes in a plugin, which every worker keeps, and which the scheduler gives to any that joins later.
"""

import io
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle
from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from paribus._runtime.broadcast import is_broadcast

# For each client, the names of what its workers already hold, by the id of the original.
_sent: weakref.WeakKeyDictionary[Any, dict[int, str]] = weakref.WeakKeyDictionary()
_unpickling = threading.Lock()


def cluster_answers(
    client: Any, work: Callable[[Any], Any], blocks: Sequence[Any]
) -> Iterator[Any]:
    if client not in _sent:
        _tidy_when_gone(client)
        _sent.setdefault(client, {})
    in_use: list[object] = []  # so that none is collected, and taken back, before the end
    parcel = _send(client, _pickled_without_broadcast(client, work, in_use))
    futures = [client.submit(_call, parcel, block, pure=False) for block in blocks][::-1]
    try:
        while futures:
            yield futures.pop().result()
    finally:
        client.cancel(futures)
        _take_back(client, parcel)


def _pickled_without_broadcast(client: Any, work: object, in_use: list[object]) -> bytes:
    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: object) -> str | None:
            if not is_broadcast(part):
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
    """On a worker. What cannot be unpickled there fails this task, and not the worker's start."""
    plugin: Any = get_worker().plugins[name]
    with _unpickling:
        if plugin.pickled:
            plugin.part, plugin.pickled = pickle.loads(plugin.pickled), b""
    return plugin.part


def _send(client: Any, part: object) -> str:
    class Held(WorkerPlugin):  # local, so that it travels whole and needs no paribus
        def __init__(self, pickled: bytes) -> None:
            self.pickled = pickled

    name = f"paribus-{client.id}-{uuid.uuid4().hex}"
    client.register_plugin(Held(cloudpickle.dumps(part)), name)
    return name


def _send_once(client: Any, part: object) -> str:
    sent = _sent[client]
    if id(part) not in sent:
        sent[id(part)] = _send(client, part)
        weakref.finalize(part, _forget, weakref.ref(client), id(part))
    return sent[id(part)]


def _tidy_when_gone(client: Any) -> None:
    """Have the scheduler take back all that a client sent, however that client ends."""

    class Tidier(SchedulerPlugin):  # local, as above
        idempotent = True

        def remove_client(self, scheduler: Any, client: str) -> None:
            for name in [n for n in scheduler.worker_plugins if n.startswith(f"paribus-{client}-")]:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)

    client.register_plugin(Tidier(), "paribus")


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
