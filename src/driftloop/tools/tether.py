"""Child processes that cannot outlive this one."""

import subprocess
from collections.abc import Sequence
from typing import Any

# The shell hands its process id to the command, and leaves a watcher on its standard input. That
# pipe closes however the parent dies, and the watcher then kills the whole process group.
_SCRIPT = 'exec 3<&0; (read _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


def start_tethered(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start `command`, which is killed with its children once the result's `stdin` is closed.

    `communicate` closes it, so stop a process cleanly with a signal and `wait` first. It has a
    session of its own, out of reach of Ctrl-C, so that the parent decides what stops when.
    """
    return subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "tethered", *command],
        stdin=subprocess.PIPE,
        start_new_session=True,
        **options,
    )
