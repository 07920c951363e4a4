"""Holding Ctrl-C back until the update at hand is complete."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from energymodels.model.model import Model

__all__ = ["Interrupted", "deferred_interrupt"]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C came while a rule was pretraining, which had got as far as `model`."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """An event that the first Ctrl-C sets. A second raises `KeyboardInterrupt` as usual."""
    pressed = threading.Event()

    def note(*_: object) -> None:
        if pressed.is_set():
            raise KeyboardInterrupt
        pressed.set()

    is_ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if is_ours:
        signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
