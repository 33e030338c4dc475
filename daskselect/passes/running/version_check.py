"""Functions that travel to workers as bytes, which are opened only inside a task.

A worker that cannot unpickle a task drops out of the cluster, and the user sees a hang or
`KilledWorker`. Ours unpickle anywhere, and check the package's version when they are called. That
reaches workers that join late, costs no round trip, and spares the scheduler the package.
"""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable
from functools import cached_property, partial
from importlib import import_module
from io import BytesIO
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle

_unpickled: WeakKeyDictionary[BytesIO, Callable[..., Any]] = WeakKeyDictionary()


class VersionChecked:
    """Calls `function`. A copy in another process first requires this version of the package."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function  # where Dask looks for a signature
        self._token = uuid.uuid4().hex

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.__wrapped__(*args, **options)

    @cached_property
    def payload(self) -> bytes:
        return cloudpickle.dumps(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        version = import_module("daskselect").__version__  # by name, as it is above every layer
        return partial, (_call_if_installed, version, BytesIO(self.payload))

    def __dask_tokenize__(self) -> str:
        return self._token


def unpickled(payload: BytesIO) -> Callable[..., Any]:
    """Unpickle once for all the tasks that share a payload, and forget it when they do."""
    if payload not in _unpickled:
        _unpickled[payload] = pickle.loads(payload.getvalue())
    return _unpickled[payload]


def _make_caller() -> Callable[..., Any]:
    """A nested function is pickled by value. It must use no name of this module."""

    def call_if_installed(version, payload, /, *args, **options):  # type: ignore[no-untyped-def]
        import importlib
        import socket

        try:
            found = importlib.import_module("daskselect").__version__
        except (ImportError, AttributeError):  # a mere folder of that name has no version
            found = ""
        if found != version:
            problem = f"has daskselect {found}" if found else "does not have daskselect"
            raise ImportError(
                f"A worker on {socket.gethostname()} {problem}, but the client has {version}. "
                "Install that version on every worker (pip install, with the project's path or "
                "git URL), and restart them."
            )
        from .version_check import unpickled

        return unpickled(payload)(*args, **options)

    return call_if_installed


_call_if_installed = _make_caller()
