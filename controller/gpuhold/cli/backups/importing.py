"""The writes of an import. It can be killed between any two, and the next run goes on from there.

A claim or a reservation takes three: it is created with an annotation that makes the binder wait, gets its status, and
loses the annotation. Its status names its former UID, so the binder checks the hold before it counts.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from msgspec.json import decode
from msgspec.structs import replace

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim, ClaimStatus, decode_claim
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import object_key
from gpuhold.api.names import Phase
from gpuhold.api.reservations import Reservation, ReservationPhase, ReservationStatus, decode_reservation
from gpuhold.api.restores import identity_of
from gpuhold.api.usage import Usage
from gpuhold.cli.backups.export_file import ExportReader
from gpuhold.cli.backups.import_plan import KEPT, ImportPlan, Item, Remark
from gpuhold.cli.session import CommandError, Session
from gpuhold.kube.client import lacks_credentials
from gpuhold.kube.errors import ApiError
from gpuhold.rules.fit.restored_holds import without_recorded_time

Json = dict[str, Any]
T = TypeVar("T")

FAILED = "failed"
_WRITES_AT_ONCE = 8
_ATTEMPTS = 5
# By then it is the cluster or the user's rights, and not one object.
_MOST_FAILURES = 1000


class _IncompleteError(Exception):
    pass


class Import:
    def __init__(self, session: Session, file: ExportReader, plan: ImportPlan) -> None:
        self._session, self._file, self._plan = session, file, plan
        # With the result that the plan had for each.
        self.failures: list[tuple[Remark, str]] = []
        self._refused: set[tuple[Kind, str]] = set()
        # The keys of the reservations that lack a part.
        self._incomplete: set[str] = set()

    async def run(self) -> None:
        plan = self._plan
        for stage, write in (
            (plan.namespaces, self._create),
            (plan.catalog, self._create_or_add_swept),
            (plan.records, self._create),
        ):
            await self._each(stage, write)
        await _in_parallel(plan.last_records.items(), self._record)
        for stage, write in (
            (plan.reservations, self._create),
            (plan.holds, self._import_order),
            (plan.reservations, self._import_order),
            (plan.lost, self._import_order),
            (plan.waiting, self._import_order),
            (plan.unfinished, self._finish),
        ):
            await self._each(stage, write)

    async def _each(self, items: Iterable[Item], write: Callable[[Kind, bytes], Awaitable[object]]) -> None:
        async def attempt(item: Item) -> None:
            raw = self._file.read(item.position)
            metadata = decode(raw)["metadata"]
            key = object_key(metadata.get("namespace", ""), metadata["name"])
            if (item.kind, key) in self._refused:
                return
            try:
                await write(item.kind, raw)
            except _IncompleteError:
                reason = "another part of its reservation has failed, so the reservation waits"
                self.failures.append((Remark(item.kind, key, FAILED, reason), item.result))
            except ApiError as error:
                self._fail(item.kind, key, item.result, error)
                if item.kind is kinds.RESERVATION:
                    self._incomplete.add(key)
                elif item.kind is kinds.CLAIM:
                    self._incomplete.add(decode_claim(raw).reservation)

        await _in_parallel(items, attempt)

    def _fail(self, kind: Kind, key: str, planned: str, error: ApiError) -> None:
        self.failures.append((Remark(kind, key, FAILED, error.message), planned))
        self._refused.add((kind, key))
        if lacks_credentials(error) or len(self._refused) >= _MOST_FAILURES:
            raise CommandError(f"The API server keeps refusing the import's writes: {error}.")

    async def _create(self, kind: Kind, raw: bytes) -> Json | None:
        """None if it exists."""
        body = decode(raw)
        old = body["metadata"]
        metadata = {key: old[key] for key in ("name", "namespace", "annotations", "finalizers") if key in old}
        metadata["labels"] = {key: value for key, value in old.get("labels", {}).items() if key != names.RESTORE_LABEL}
        if kind in (kinds.CLAIM, kinds.RESERVATION):
            metadata["annotations"] = old.get("annotations", {}) | {names.IMPORT_ANNOTATION: old.get("uid", "")}
        body.pop("status", None)
        return await self._post(kind, body | {"metadata": metadata})

    async def _post(self, kind: Kind, body: Json) -> Json | None:
        try:
            return await self._send("POST", kind.path(body["metadata"].get("namespace", "")), body)
        except ApiError as error:
            if error.status == 409:
                return None
            raise

    async def _record(self, named: tuple[str, Usage]) -> None:
        kind, (name, usage) = kinds.USAGE_RECORD, named
        try:
            await self._post(
                kind, {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": usage}
            )
        except ApiError as error:
            self._fail(kind, name, KEPT, error)

    async def _create_or_add_swept(self, kind: Kind, raw: bytes) -> None:
        """The binder may have made the account already. The annotation tells it that these totals are new to it."""
        if kind is not kinds.ACCOUNT:
            await self._create(kind, raw)
            return
        body = decode(raw)
        namespace, name = body["metadata"]["namespace"], body["metadata"]["name"]
        annotations = {names.IMPORT_ANNOTATION: body["metadata"].get("uid", name)}
        metadata = {"name": name, "namespace": namespace, "annotations": annotations}
        body |= {"metadata": metadata, "swept": body.get("swept", {}) | {"records": []}}
        if not await self._post(kind, body):
            await self._send("PATCH", kind.path(namespace, name), body)

    async def _import_order(self, kind: Kind, raw: bytes) -> None:
        order: Claim | Reservation = decode_claim(raw) if kind is kinds.CLAIM else decode_reservation(raw)
        reservation = order.reservation if isinstance(order, Claim) else order.key
        if reservation and reservation in self._incomplete:
            raise _IncompleteError
        status = self._status_of_claim(order) if isinstance(order, Claim) else self._status_of_reservation(order)
        path, found = kind.path(order.namespace, order.name), await self._create(kind, raw)
        for attempts_left in reversed(range(_ATTEMPTS)):
            found = found or await self._send("GET", path)
            metadata = found["metadata"]
            if names.IMPORT_ANNOTATION not in metadata.get("annotations", {}):
                raise ApiError(409, "somebody has created another of its name during the import")
            if found.get("status", {}).get("phase"):
                break
            try:
                # With the version, so that a request which arrives twice cannot undo what the binder did in between.
                guard = {"resourceVersion": metadata["resourceVersion"]}
                await self._send("PATCH", f"{path}/status", {"metadata": guard, "status": status})
                break
            except ApiError as error:
                if error.status != 409 or not attempts_left:
                    raise
                found = None
        await self._finish(kind, raw)

    async def _finish(self, kind: Kind, raw: bytes) -> None:
        """Or a copy of its manifest would wait for an import."""
        metadata = decode(raw)["metadata"]
        path = kind.path(metadata["namespace"], metadata["name"])
        try:
            await self._send("PATCH", path, {"metadata": {"annotations": {names.IMPORT_ANNOTATION: None}}})
        except ApiError as error:
            if error.status != 404:
                raise

    def _status_of_claim(self, claim: Claim) -> ClaimStatus:
        """The binder leaves out recorded time too, but may see a claim before the last records."""
        status = claim.restored or replace(claim.status, written_for=identity_of(claim))
        now = self._session.now().replace(microsecond=0)
        return replace(
            without_recorded_time(status, self._plan.ends.latest(claim.key), now),
            phase=status.phase or Phase.PENDING,
            written_for=status.written_for or identity_of(claim),
            ordered_at=None if status.held_since else status.ordered_at or claim.created,
            exported_at=status.exported_at or self._file.exported_at,
        )

    def _status_of_reservation(self, reservation: Reservation) -> ReservationStatus:
        status = reservation.status
        phase = status.phase or ReservationPhase.PENDING
        return replace(
            status,
            phase=phase,
            written_for=status.written_for or identity_of(reservation),
            ordered_at=status.ordered_at or reservation.created if phase is ReservationPhase.PENDING else None,
            restored_at=self._session.now().replace(microsecond=0),
        )

    async def _send(self, method: str, path: str, body: object = None) -> Json:
        return decode(await self._session.client.request(method, path, body), type=Json)


async def _in_parallel(items: Iterable[T], write: Callable[[T], Awaitable[None]]) -> None:
    left = iter(items)

    async def work() -> None:
        for item in left:
            await write(item)

    workers = [asyncio.create_task(work()) for _ in range(_WRITES_AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
