"""Graceful shutdown of a command on SIGINT and SIGTERM."""

import signal
import threading


def install_stop_handler(*, exit_on_second_signal: bool = False) -> threading.Event:
    """Return an event that SIGINT or SIGTERM sets. With `exit_on_second_signal`, a repeat terminates the process."""
    stop_event = threading.Event()

    def handle_signal(signal_number: int, _frame: object) -> None:
        if exit_on_second_signal:
            signal.signal(signal_number, signal.SIG_DFL)
        stop_event.set()

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, handle_signal)
    return stop_event
