"""A time limit for librdkafka calls that do not keep their own.

When a broker restarts, `send_offsets_to_transaction` can ignore its timeout (librdkafka issue
5456), and closing a consumer can block for ever (4674). Neither can be interrupted.
"""

import threading
from collections.abc import Callable

CLOSE_SECONDS = 10.0


def finishes_within(seconds: float, call: Callable[[], object]) -> bool:
    """Run `call` on a thread of its own, and abandon it if it is late. Its error is raised here."""
    errors: list[Exception] = []

    def run() -> None:
        try:
            call()
        except Exception as error:
            errors.append(error)

    # A daemon, so that an abandoned call does not keep the process from ending.
    thread = threading.Thread(target=run, name="librdkafka call", daemon=True)
    thread.start()
    thread.join(seconds)
    if errors:
        raise errors.pop()
    return not thread.is_alive()
