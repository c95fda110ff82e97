"""When the signals that ask a command to stop take effect."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_signals(handler: Callable[..., object]) -> Iterator[None]:
    """Only the main thread can handle signals, so in any other this does nothing."""
    numbers = []
    if threading.current_thread() is threading.main_thread():
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) is signal.default_int_handler:  # a command has asked for that
            numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that arrives during the block raises KeyboardInterrupt after it."""
    received = threading.Event()
    with on_signals(lambda *_: received.set()):
        yield
    if received.is_set():
        raise KeyboardInterrupt
