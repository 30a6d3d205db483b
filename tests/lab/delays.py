"""How long the product took between two writes, by the API server's audit log and not by a test's polling."""

from datetime import datetime

from lab.control_plane import ControlPlane

# The promise is 5 s, which a busy test machine cannot keep. Whatever waited for one of the binder's 30 s timers fails.
LONGEST_DELAY = 25


def write_times(plane: ControlPlane, verb: str, resource: str, namespace: str, name: str = "") -> list[datetime]:
    """Of those that succeeded, oldest first. `resource` is such as pods or pods/binding, and `name` a prefix."""
    times = []
    for write in plane.writes():
        target = write.get("objectRef", {})
        path = "/".join(filter(None, [target.get("resource"), target.get("subresource")]))
        if (
            (write["verb"], path, target.get("namespace")) == (verb, resource, namespace)
            and target.get("name", "").startswith(name)
            and write["responseStatus"]["code"] < 300
        ):
            times.append(datetime.fromisoformat(write["stageTimestamp"]))
    return sorted(times)


def check_delay(what: str, start: datetime, end: datetime) -> None:
    """`pytest -rP` shows the figure."""
    seconds = (end - start).total_seconds()
    print(f"Delay of {what}: {seconds:.2f} s")
    assert seconds < LONGEST_DELAY
