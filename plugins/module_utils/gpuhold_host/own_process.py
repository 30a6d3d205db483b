"""Let a module end although a read is stuck: a process lasts as long as any of its threads waits in a driver."""

from __future__ import annotations

import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any


def in_own_process(work: Callable[[], Any]) -> Any:
    """Return the result by way of JSON, without waiting for the process to end."""
    if "grpc" in sys.modules:
        return work()  # Once gRPC is loaded, a forked child cannot use it.
    source, sink = os.pipe()
    if os.fork() == 0:
        try:
            _answer(work, sink)
        finally:
            os._exit(0)
    os.close(sink)
    with open(source) as pipe:
        answer = json.loads(pipe.read() or '{"error": "its process was killed"}')
    if "error" in answer:
        raise RuntimeError(f"Reading the host failed: {answer['error']}")
    return answer["result"]


def _answer(work: Callable[[], Any], sink: int) -> None:
    # Ansible and ssh wait until nobody has the module's output open.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(nowhere, descriptor)
    try:
        answer = {"result": work()}
    except Exception:
        answer = {"error": traceback.format_exc()}
    with open(sink, "w") as pipe:
        json.dump(answer, pipe)
