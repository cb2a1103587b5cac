"""Runs a command on this machine, and leaves none of its processes behind."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil

from torchmatrix.model.environment import Command, Ending, Tick
from torchmatrix.system import interrupt

_SIGNAL_SPREAD_SECONDS = 1

# Standard input is a pipe from torchmatrix. When it closes, even by `kill -9`, the command ends.
_LIFELINE = """
exec 3<&0 </dev/null >>"$0" 2>&1
( (trap '' TERM; read -r _ <&3; kill -TERM 0; /bin/sleep 1; kill -KILL 0) & )
exec "$@" 3<&-
"""


def with_lifeline(command: Command) -> list[str]:
    """Return the argv that runs a command into its output file for as long as stdin is open."""
    return ["/bin/sh", "-c", _LIFELINE, str(command.output), *command.argv]


def launch(command: Command, tick: Tick | None = None) -> Ending:
    interrupt.check()
    with subprocess.Popen(
        with_lifeline(command),
        cwd=command.cwd,
        env=command.variables,
        stdin=subprocess.PIPE,
        start_new_session=True,
    ) as child:
        try:
            exited = interrupt.in_background(child.wait)
            status = interrupt.wait_for(exited, command.timeout, tick)
            if status == -signal.SIGTERM:
                # A scheduler signals all processes of a job, in any order. That is no crash.
                interrupt.pause(_SIGNAL_SPREAD_SECONDS)
            return Ending(status)
        except TimeoutError:
            return Ending(-1, timed_out=True)
        finally:
            _kill_session(child.pid)


def enter(command: Command) -> int:
    """Run a command on the user's own terminal, and return its status as a shell would."""
    status = subprocess.call(command.argv, cwd=command.cwd, env=command.variables)
    return status if status >= 0 else 128 - status


def _kill_session(leader: int) -> None:
    """Kill by session and by descent: ninja starts its own groups, a test its own sessions."""
    members = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == leader:
                member = psutil.Process(pid)
                members |= {member, *member.children(recursive=True)}
    for member in members:
        with suppress(psutil.Error):
            member.kill()
