"""Loaded by every Python process of a watched command. It logs each address used, and blocks all but loopback."""

import os
import sys

LOOPBACK = ("127.0.0.1", "::1", "::ffff:127.0.0.1", "localhost")


def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in (*LOOPBACK, os.uname().nodename, None, ""):
        note(f"blocked {host}")
        raise OSError(f"{host} is not loopback")


def note(line):
    with open(os.environ["NETWORK_LOG"], "a") as log:  # noqa: PTH123
        log.write(line + "\n")


note(f"watching {' '.join(sys.orig_argv)[:300]!r}")
sys.addaudithook(watch)
