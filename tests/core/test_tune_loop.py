"""The caller's side of the loop that runs jobs on Tune."""

import signal
import threading

import pytest

from harness.execution.ray.tuning import TuneLoop


def test_a_signal_that_reaches_another_thread_still_ends_the_wait():
    loop = TuneLoop(lambda queue, entry: {})
    interrupt = threading.Timer(0.1, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGINT))
    give_up = threading.Timer(30, loop.ended.put, [TimeoutError()])
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        give_up.start()
        interrupt.start()
        with pytest.raises(KeyboardInterrupt):
            loop.next_ended()
        assert not give_up.finished.is_set()
    finally:
        give_up.cancel()
        signal.signal(signal.SIGINT, earlier)
