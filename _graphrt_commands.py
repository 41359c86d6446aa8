"""Starts graph-dump and graph-run.

This lies outside the package, since Ctrl-C must be quiet while the package is being imported too.
"""

import importlib
import signal


def dump() -> int:
    return _start("graphrt.cli.dump")


def run() -> int:
    return _start("graphrt.cli.run")


def _start(module: str) -> int:
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:  # and not ignored, as in a background job
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    command = importlib.import_module(module)
    signal.signal(signal.SIGINT, handler)
    status: int = command.main()
    return status
