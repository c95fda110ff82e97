"""Python's garbage collector, in a command's process. That of a caller of harness.api is left alone."""

import atexit
import gc
from functools import cache

RARELY = 1000  # middle collections before a full one; Python's default is 10


@cache
def spare_the_libraries() -> None:
    """The libraries make a million objects that stay for good, and walking over them takes a third of a second.

    Python would do that several times while they are imported, and again at exit. Young garbage is collected as usual.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, RARELY)
    atexit.register(gc.freeze)
