"""What is particular to ordering a GPUClaim."""

from __future__ import annotations

from .gpuhold_host.api_client import Json
from .kinds import CLAIM
from .order_times import awaits_its_end
from .orders import UNRECORDED, Orders, condition

HOLDING = ("Bound", "Attached")


class Claims(Orders):
    kind, noun = CLAIM, "claim"

    def summary(self, found: Json | None) -> Json:
        status = self._status(found or {})
        return {
            "phase": status.get("phase", "Pending") if found else None,
            "node_name": status.get("nodeName"),
            "resource_name": status.get("resourceName"),
            "held_since": status.get("heldSince") if status.get("phase") in HOLDING else None,
            "expires_at": status.get("expiresAt"),
            "reason": condition(status, "Waiting").get("reason"),
        }

    def _is_held(self, found: Json) -> bool:
        return self._status(found).get("phase") in HOLDING

    def _is_granted(self, found: Json) -> bool:
        return self._is_held(found) and not awaits_its_end(found)

    def _why_not_held(self, status: Json) -> str:
        if status.get("phase") == "Lost" and not condition(status, "Waiting"):
            return "Its node has lost the GPUs."
        return super()._why_not_held(status)

    def _what_keeps(self, deleted: Json) -> str:
        if consumer := self._status(deleted).get("attachedTo"):
            user = f"the VM {consumer['vmi']}" if consumer.get("vmi") else f"the pod {consumer.get('pod')}"
            return f"It lasts until {user} has ended: stop that."
        return UNRECORDED
