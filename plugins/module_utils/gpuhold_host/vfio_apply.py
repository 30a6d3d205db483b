"""Carry out a plan with driverctl, and put things back when a step fails."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .pci import Bus
from .vfio_plan import OVERRIDES, Step, read_binding

Driverctl = Callable[[Sequence[str]], None]
TIMEOUT = 120.0


class BindError(Exception):
    """A function did not get the driver it should have."""


class StuckError(BindError):
    """The kernel holds the device's lock, so a further attempt would hang as well."""


def run_driverctl(program: str, arguments: Sequence[str], timeout: float = TIMEOUT) -> None:
    # subprocess.run would wait for the child after a timeout, and one stuck in a driver cannot be killed.
    child = subprocess.Popen([program, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    try:
        output, _ = child.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        child.kill()
        raise StuckError(f"its driver did not let go within {timeout:g} s, so the host may need a reboot") from None
    if child.returncode:
        raise BindError(output.strip())


class Rebinder:
    def __init__(self, bus: Bus, driverctl: Driverctl, overrides: str = OVERRIDES) -> None:
        self._bus, self._driverctl, self._overrides = bus, driverctl, overrides

    def apply(self, steps: Sequence[Step]) -> None:
        """All or nothing, as far as the kernel allows."""
        for index, step in enumerate(steps):
            try:
                if step.rebind:
                    self._rebind(step.address, step.saved)
                self._save(step.address, step.saved)
            except (BindError, OSError) as error:
                stuck = [step.address] if isinstance(error, StuckError) else []
                left = stuck + self._put_back(steps[: index + 1 - len(stuck)])
                outcome = f"Not put back: {', '.join(left)}." if left else "Everything was put back."
                raise BindError(f"Cannot change the driver of {step.address}: {error}. {outcome} See dmesg.") from error

    def _put_back(self, steps: Sequence[Step]) -> list[str]:
        """Return the addresses where that failed."""
        failed = []
        for step in reversed(steps):
            try:
                self._save(step.address, step.before.saved)
                if read_binding(self._bus, step.address, self._overrides) != step.before:
                    self._rebind(step.address, step.before.override)
            except (BindError, OSError):
                failed.append(step.address)
        return failed

    def _rebind(self, address: str, driver: str | None) -> None:
        if driver:
            self._driverctl(["--nosave", "set-override", address, driver])
            # driverctl is content with any driver, and "none" is its word for no driver.
            if (bound := read_binding(self._bus, address, self._overrides).driver or "none") != driver:
                raise BindError(f"it is on {bound} and not on {driver}")
        else:
            # With a probe, driverctl fails on a host that has no driver of its own for the card.
            self._driverctl(["--nosave", "--noprobe", "unset-override", address])
            Path(self._bus.sysfs, "bus/pci/drivers_probe").write_text(address)

    def _save(self, address: str, driver: str | None) -> None:
        """Write driverctl's file ourselves: it saves only after an unbind, which a running VM must be spared."""
        path = Path(self._overrides, f"pci-{address}")
        if driver is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(mode=0o755, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".", delete=False) as file:
            file.write(f"{driver}\n")
            file.flush()
            os.fchmod(file.fileno(), 0o644)
            os.fsync(file.fileno())
        os.replace(file.name, path)
