"""Device memory that another library has a view of, and so may have work queued on."""

import threading
import weakref

from offload.backend import AsynchronousStream

_Views = weakref.WeakValueDictionary[int, object]
"""By their ids, since arrays compare by their elements."""


class Exports:
    """Of one block. A library drops its view when it has queued its work, not when that ends."""

    def __init__(self) -> None:
        self._views: dict[object, tuple[AsynchronousStream, _Views]] = {}
        """By the handle of each stream."""
        self._lock = threading.RLock()

    def add(self, stream: AsynchronousStream, view: object) -> None:
        with self._lock:
            self._views.setdefault(stream.handle, (stream, _Views()))[1][id(view)] = view

    def is_viewed(self) -> bool:
        return any(views for _, views in list(self._views.values()))

    def streams(self) -> list[AsynchronousStream]:
        """Those that still have a view. The others are waited for, once."""
        with self._lock:
            for stream, views in list(self._views.values()):
                if not views:
                    stream.finish()
                    del self._views[stream.handle]
            return [stream for stream, _ in self._views.values()]

    def finish(self) -> None:
        for stream in self.streams():
            stream.finish()
