"""How every kernel is compiled. Importing this loads Numba, so only kernel modules do."""

import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, serialize
from numba.core.compiler_lock import global_compiler_lock

from paribus._runtime import private

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call: serial, without the GIL, and cached on disk where that is possible."""
    compiled = _jitted(function, nogil=True)
    with suppress(RuntimeError):  # Numba found no folder that it can write to
        private.set_cache(compiled, function, _RepairingCache, _Checksummed)
    return cast(Function, compiled)


def borrowing_kernel(function: Function) -> Function:
    """A kernel that makes no array, and so need not count references to those it is given.

    The counts are atomic, and would take half the time of a walk down a deep tree.
    """
    compiled = kernel(function)
    private.stop_counting_references(compiled)
    return compiled


def part(function: Function) -> Function:
    """Compile into each kernel that calls it. It cannot make arrays, or be called from Python.

    In return Numba counts no references to its arguments, which would take most of the time.
    """
    return cast(Function, _jitted(function, forceinline=True, **private.NUMBA_INNER_OPTIONS))


def _jitted(function: Callable[..., Any], **options: bool) -> Any:
    with _jit_enabled():
        compiled: Any = numba.njit(function, error_model="numpy", **options)  # type: ignore[call-overload]
    compiled.compile = _jit_enabled()(compiled.compile)
    return compiled


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """SIMD intrinsics have no form in Python, so NUMBA_DISABLE_JIT must pass our kernels by."""
    config: Any = numba.config
    with global_compiler_lock:
        was_disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
        try:
            yield
        finally:
            config.DISABLE_JIT = was_disabled


class _Checksummed(caching.CompileResultCacheImpl):
    """Damaged machine code would load, and then crash the process or give wrong numbers."""

    def reduce(self, cres: Any) -> tuple[int, bytes]:
        pickled = serialize.dumps(super().reduce(cres))
        return zlib.crc32(pickled), pickled

    def rebuild(self, target_context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, pickled = payload
        if zlib.crc32(pickled) != checksum:
            raise ValueError("the cached kernel is damaged")
        return super().rebuild(target_context, pickle.loads(pickled))


class _RepairingCache(caching.FunctionCache):
    """A file that cannot be read is compiled again, and one that cannot be written is left out."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes may raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(sig, data)
