"""What is particular to ordering a GPUReservation."""

from __future__ import annotations

from .catalog_labels import label_map
from .gpuhold_host.api_client import ClusterError, Json
from .kinds import RESERVATION
from .manifests import title
from .order_times import asks_for_other_times
from .orders import UNRECORDED, Orders, condition


def reservation_spec(replicas: int | None, pod_selector: Json | None) -> Json:
    spec: Json = {} if replicas is None else {"replicas": replicas}
    if pod_selector:
        try:
            spec["podSelector"] = _label_selector(pod_selector)
        except ValueError as error:
            raise ClusterError(f"pod_selector {error}. Nothing was ordered.") from None
    return spec


class Reservations(Orders):
    kind, noun = RESERVATION, "reservation"

    def summary(self, found: Json | None) -> Json:
        status = (found or {}).get("status") or {}
        return {
            "phase": status.get("phase", "Pending") if found else None,
            "ready": bool(found and self._is_held(found)),
            "replicas": status.get("replicas", 0),
            "held_units": status.get("heldUnits", 0),
            "used_units": status.get("usedUnits", 0),
            "start_at": found["spec"].get("startAt") if found else None,
            "expires_at": status.get("expiresAt"),
            "reason": condition(self._status(found or {}), "Waiting").get("reason"),
        }

    def _status(self, found: Json) -> Json:
        """Nothing, while it is still about an earlier spec."""
        status = super()._status(found)
        return status if status and status.get("observedGeneration") == found["metadata"]["generation"] else {}

    def _is_held(self, found: Json) -> bool:
        return condition(self._status(found), "Ready").get("status") == "True"

    def _is_granted(self, found: Json) -> bool:
        """A booking is all that can be had before the start, which may be months away."""
        status = self._status(found)
        booked = sum(each["blocks"] for each in status.get("bookedNodes") or ())
        return self._is_held(found) or (status.get("phase") == "Scheduled" and booked >= found["spec"]["replicas"])

    def _completed(self, order: Json, existing: Json | None) -> Json:
        """A task that gives no number must not give up blocks, as the default of one would."""
        if not existing:
            return order
        wanted, stored = order["spec"], existing["spec"]
        if "startAt" in wanted and asks_for_other_times({"startAt": wanted["startAt"]}, stored):
            raise ClusterError(
                f"{title(order)} was ordered to start {stored.get('startAt', 'at once')}, and cannot change to "
                f"{wanted['startAt']}. Order another reservation, or first give this one back with state=absent."
            )
        start = {"startAt": stored["startAt"]} if "startAt" in stored else {}
        return {**order, "spec": {"replicas": stored["replicas"], **wanted, **start}}

    def _what_keeps(self, deleted: Json) -> str:
        if used := (deleted.get("status") or {}).get("usedUnits"):
            return f"It lasts until the pods and VMs that use {used} of its units have ended: stop those."
        return UNRECORDED


def _label_selector(given: Json) -> Json:
    if not given.keys() & {"matchLabels", "matchExpressions"}:
        return {"matchLabels": label_map(given)}
    if not isinstance(labels := given.get("matchLabels") or {}, dict):
        raise ValueError("needs a dictionary of labels under matchLabels")
    return {**given, "matchLabels": label_map(labels)}
