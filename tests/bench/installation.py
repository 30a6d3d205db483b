"""A control plane with gpuhold as the install playbook leaves it in `on-demand` mode: webhooks, policies and RBAC."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench import models, scenery
from bench.contents import CAPPED, OWN_BUDGET, Originals, Size
from bench.meters import wait_quiet
from bench.models import CLASS, GPUS_PER_NODE, tenant
from bench.scheduler import lift_rate_limit
from lab import objects
from lab.ansible import Ansible
from lab.api import Object
from lab.binder import Binder, external_mode
from lab.control_plane import ControlPlane
from lab.ports import free_port

_WIPED = ("GPUClaim", "GPUReservation", "GPUUsageRecord", "GPUAccount", "Pod", "Event", "Node", "GPUNode")


class Installation:
    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.api = plane.api
        port = free_port()
        ansible = Ansible(plane.folder / "ansible", plane.kubeconfig)
        variables = external_mode(port) | {"binder_raw_resource_names": "on-demand"}
        ansible.playbook("gpuhold.k8s.install", variables=variables)
        self.binder = Binder(plane, "--gpu-raw-resource-names=on-demand", webhook_port=port)
        self.seconds_to_ready = self.seconds_to_lead = 0.0
        lift_rate_limit(plane)
        self._add_tenants()
        with self.running():
            self.originals = Originals(self.api)

    @contextmanager
    def running(self, *, settled: bool = True) -> Iterator[Binder]:
        """One replica, newly started. It is stopped gently, so that the next gets the Lease at once."""
        binder = self.binder
        binder.log.unlink(missing_ok=True)
        started = time.perf_counter()
        binder.start()
        try:
            if settled:
                binder.wait_until(lambda: binder.probe("/readyz") == 200, "it was ready", timeout=600)
                self.seconds_to_ready = time.perf_counter() - started
                binder.wait_until(lambda: b'"leading"' in binder.log.read_bytes(), "it led", timeout=600)
                self.seconds_to_lead = time.perf_counter() - started
                wait_quiet(binder)
            yield binder
        finally:
            binder.terminate()

    def fill(self, size: Size) -> None:
        """Only while no binder runs. The next one writes the Nodes' shares and the budgets' status."""
        scenery.wipe(self.plane, *_WIPED)
        for kind in ("Namespace", "GPUBudget"):
            scenery.remove(self.plane, kind, OWN_BUDGET)
        self.set_cap(0)
        for kind, copies in self.originals.copies(size).items():
            scenery.store(self.plane, kind, copies)

    def check_contents(self, size: Size) -> None:
        """The binder must have taken the copies for what they are meant to be."""
        page = self.binder.metrics()
        for metric, expected in {
            "cozystack_gpu_class_bound_units": size.bound + size.leases + size.reservations,
            "cozystack_gpu_class_waiting_units": size.over_budget + size.too_large * GPUS_PER_NODE,
            "gpuhold_reservation_held_units": size.reservations,
            "gpuhold_booked_units": size.bookings * GPUS_PER_NODE,
            "gpuhold_bookings_at_risk": 0,
        }.items():
            found = sum(map(float, re.findall(rf"^{metric}{{.*}} (\S+)$", page, re.MULTILINE)))
            assert found == expected, f"{metric} is {found:g}, not {expected}"

    def set_cap(self, units: int) -> None:
        self.api.apply(objects.gpu_budget(CAPPED, {"total": units}, {"plan": CAPPED}))

    def _add_tenants(self) -> None:
        budget = objects.gpu_budget("open", {"total": 1_000_000}, {"plan": "open"})
        budget["spec"]["maxAdvance"] = "90d"
        for body in (*models.tenants(), objects.namespace(CAPPED, {"plan": CAPPED}), budget, objects.gpu_class(CLASS)):
            self.api.create(body)
        self.set_cap(0)


def order(number: int) -> Object:
    return objects.gpu_claim(f"order-{number}", CLASS, namespace=tenant(number))


def is_bound(claim: Object) -> bool:
    return bool(claim.get("status", {}).get("phase") == "Bound")
