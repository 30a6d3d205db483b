"""AdmissionReviews over HTTP. Whatever takes time waits for its namespace's turn."""

import asyncio
import time
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

from aiohttp import web
from msgspec import Raw, Struct, field
from msgspec.json import Decoder, encode

from gpuhold.admission.bindings import admit_binding
from gpuhold.admission.claims import admit_claim
from gpuhold.admission.gpu_pods import admit_gpu_pod, admit_gpu_vmi
from gpuhold.admission.metrics import count_refusal
from gpuhold.admission.pod_updates import admit_pod_update
from gpuhold.admission.pods import admit_pod
from gpuhold.admission.reading import read_object
from gpuhold.admission.reservations import admit_reservation
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, User, json_patch
from gpuhold.admission.turns import Turns
from gpuhold.admission.vmis import admit_vmi
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config

Webhook = Callable[[View, Config, Request], Admitted]
Judge = Callable[[Request], Admitted]

ROUTES: dict[str, Webhook] = {
    "claims": admit_claim,
    "vmis": admit_vmi,
    "pods": admit_pod,
    "pod-updates": admit_pod_update,
    "reservations": admit_reservation,
    "gpu-pods": admit_gpu_pod,
    "exempt-gpu-pods": partial(admit_gpu_pod, is_exempt=True),
    "gpu-vmis": admit_gpu_vmi,
    "bindings": admit_binding,
}

# The API server takes 3 MiB in a request, and a review holds the object twice.
MAX_BYTES = 7 * 1024 * 1024
_LARGE_BYTES = 64 * 1024
# How long the cache may take to show what was created or freed just before the request.
CACHE_LAG_SECONDS = 1.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.25
# A namespace with more open reviews than this gets answers without that wait, so that it cannot use every connection.
MAX_WAITING_REVIEWS = 128
# The memory that one namespace's open reviews may take.
MAX_OPEN_BYTES = 64 * 1024 * 1024

_NULL = Raw(b"null")


class _RawRequest(Struct, rename="camel"):
    uid: str
    object: Raw = _NULL
    old_object: Raw = _NULL
    operation: str = "CREATE"
    namespace: str = ""
    user_info: User = field(default_factory=User)
    dry_run: bool = False


class _Review(Struct):
    request: _RawRequest


_reviews = Decoder(_Review)


def webhooks(
    view: View, config: Config, is_ready: Callable[[], bool], clock: Callable[[], datetime]
) -> web.Application:
    reviewer = _Reviewer(is_ready, clock)
    application = web.Application(client_max_size=MAX_BYTES)
    for name, webhook in ROUTES.items():
        # An external binder's address may have a path of its own.
        path = f"/{{prefix:(?:.*/)?}}{name}"
        application.router.add_post(path, partial(reviewer.handle, partial(webhook, view, config)))
    return application


class _Reviewer:
    def __init__(self, is_ready: Callable[[], bool], clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self._is_ready = is_ready
        self._turns = Turns()
        self._large_bodies = asyncio.Lock()
        # By namespace.
        self._open_reviews: Counter[str] = Counter()
        self._open_bytes: Counter[str] = Counter()

    async def handle(self, judge: Judge, call: web.Request) -> web.Response:
        try:
            chunks = await self._receive(call)
            size = sum(map(len, chunks))
            # The namespace is not known yet, so reviews of about one size share a line.
            raw = (await self._turns.run(size.bit_length(), partial(_decode_review, chunks))).request
        except web.HTTPRequestEntityTooLarge:
            return web.Response(
                status=413, text=f"The review is over {MAX_BYTES >> 20} MiB. Make the object smaller.\n"
            )
        except (ValueError, RecursionError) as error:
            return web.Response(status=400, text=f"Send an admission.k8s.io/v1 AdmissionReview. This is not: {error}\n")
        if not self._is_ready():
            return web.Response(status=503, text="gpu-binder is still reading the cluster. Try again shortly.\n")
        with self._counting(raw.namespace, size):
            response = {"uid": raw.uid} | await self._answer(judge, raw)
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=encode(review), content_type="application/json")

    async def _receive(self, call: web.Request) -> list[bytes]:
        """Large bodies go on by one chunk between them in each round of the loop, since decrypting takes time too."""
        chunks, size = [], 0
        async for chunk in call.content.iter_any():
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_BYTES:
                raise web.HTTPRequestEntityTooLarge(MAX_BYTES, size)
            if size > _LARGE_BYTES:
                async with self._large_bodies:
                    await asyncio.sleep(0)
        return chunks

    @contextmanager
    def _counting(self, namespace: str, size: int) -> Iterator[None]:
        self._open_reviews[namespace] += 1
        self._open_bytes[namespace] += size
        try:
            yield
        finally:
            self._open_reviews[namespace] -= 1
            self._open_bytes[namespace] -= size
            if not self._open_reviews[namespace]:
                del self._open_reviews[namespace], self._open_bytes[namespace]

    async def _answer(self, judge: Judge, raw: _RawRequest) -> Json:
        if self._open_bytes[raw.namespace] > MAX_OPEN_BYTES:
            problem = f"over {MAX_OPEN_BYTES >> 20} MiB of objects from namespace {raw.namespace} are being checked"
            return _denial(429, "TooManyRequests", f"{problem}; send fewer at once")
        crowded = self._open_reviews[raw.namespace] > MAX_WAITING_REVIEWS
        deadline = time.monotonic() + (0 if crowded else CACHE_LAG_SECONDS)
        in_turn = partial(self._turns.run, raw.namespace)
        try:
            new = await in_turn(partial(read_object, raw.object))
            old = {} if raw.old_object == _NULL else await in_turn(partial(read_object, raw.old_object))
            request = Request(new, raw.operation, raw.namespace, raw.user_info, old, self._clock())
            pause = _FIRST_PAUSE
            while not (response := await in_turn(partial(_try, judge, request, deadline))):
                await asyncio.sleep(min(pause, deadline - time.monotonic()))
                pause = min(pause * 2, _LONGEST_PAUSE)
        except DeniedError as error:
            if not raw.dry_run:
                count_refusal(error.reason)
            return _denial(403, "Forbidden", str(error))
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            # Mutating webhooks run before validation, so any field may have any type.
            return _denial(400, "BadRequest", f"the object is malformed ({error}); check it against 'kubectl explain'")
        return response


def _decode_review(chunks: list[bytes]) -> _Review:
    """Empties the list, so that the body is in memory once."""
    body = b"".join(chunks)
    chunks.clear()
    return _reviews.decode(body)


def _try(judge: Judge, request: Request, deadline: float) -> Json | None:
    """None if it is worth waiting for the cache."""
    may_wait = time.monotonic() < deadline
    try:
        admitted = judge(request)
    except DeniedError as error:
        if error.provisional and may_wait:
            return None
        raise
    if admitted.provisional and may_wait:
        return None
    response: Json = {"allowed": True, "warnings": admitted.warnings}
    if patch := list(json_patch(request.object, admitted.object)):
        response |= {"patchType": "JSONPatch", "patch": b64encode(encode(patch)).decode()}
    return response


def _denial(code: int, reason: str, message: str) -> Json:
    return {"allowed": False, "status": {"code": code, "reason": reason, "message": message}}
