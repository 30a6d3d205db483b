"""One agent to a host, however each was started."""

import fcntl
import os


class OtherAgentError(Exception):
    pass


class HostLock:
    """Locks the folder of kubelet's socket: a unit and a pod both see it, and a lock needs no write access."""

    def __init__(self, socket: str) -> None:
        self._folder = os.path.dirname(os.path.abspath(socket))
        self._descriptor: int | None = None

    def hold(self) -> None:
        """Until the process ends."""
        if self._descriptor is not None:
            return
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise OtherAgentError(
                "another agent runs on this host, and this one waits for it to end; "
                "run the playbook gpuhold.k8s.onboard to leave one"
            ) from None
        self._descriptor = descriptor
