"""AdmissionReviews over HTTP."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Callable
from functools import partial

from aiohttp import web
from msgspec import Raw, Struct
from msgspec.json import decode, encode

from gpuhold.admission.claims import admit_claim
from gpuhold.admission.pods import admit_pod
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, json_patch
from gpuhold.admission.vmis import admit_vmi
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config

Webhook = Callable[[View, Config, Request], Admitted]

# The API server takes 3 MiB in a request, and a review holds the object twice.
MAX_BYTES = 7 * 1024 * 1024
# How long the cache may take to show what was created or freed just before the request.
CACHE_LAG_SECONDS = 1.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1


class _Identified(Struct):
    uid: str


class _Review(Struct):
    request: Raw


def webhooks(view: View, config: Config, is_ready: Callable[[], bool]) -> web.Application:
    async def handle(webhook: Webhook, call: web.Request) -> web.Response:
        try:
            raw = decode(await call.read(), type=_Review).request
            uid = decode(raw, type=_Identified).uid
        except web.HTTPRequestEntityTooLarge:
            return web.Response(
                status=413, text=f"The review is over {MAX_BYTES >> 20} MiB. Make the object smaller.\n"
            )
        except (ValueError, RecursionError) as error:
            return web.Response(status=400, text=f"Send an admission.k8s.io/v1 AdmissionReview. This is not: {error}\n")
        if not is_ready():
            return web.Response(status=503, text="gpu-binder is still reading the cluster. Try again shortly.\n")
        response = {"uid": uid} | await _answer(partial(webhook, view, config), raw)
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=encode(review), content_type="application/json")

    application = web.Application(client_max_size=MAX_BYTES)
    routes: dict[str, Webhook] = {"claims": admit_claim, "vmis": admit_vmi, "pods": admit_pod}
    for name, webhook in routes.items():
        # An external binder's address may have a path of its own.
        application.router.add_post(f"/{{prefix:(?:.*/)?}}{name}", partial(handle, webhook))
    return application


async def _answer(judge: Callable[[Request], Admitted], raw: Raw) -> Json:
    try:
        request = decode(raw, type=Request)
        admitted = await _retry_while_provisional(partial(judge, request))
        patch = list(json_patch(request.object, admitted.object))
    except DeniedError as error:
        return _denial(403, "Forbidden", str(error))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        # Mutating webhooks run before validation, so any field may have any type.
        return _denial(400, "BadRequest", f"the object is malformed ({error}); check it against 'kubectl explain'")
    response: Json = {"allowed": True, "warnings": admitted.warnings}
    return response | {"patchType": "JSONPatch", "patch": b64encode(encode(patch)).decode()} if patch else response


async def _retry_while_provisional(judge: Callable[[], Admitted]) -> Admitted:
    deadline, pause = time.monotonic() + CACHE_LAG_SECONDS, _FIRST_PAUSE
    while True:
        last = time.monotonic() >= deadline
        try:
            admitted = judge()
            if last or not admitted.provisional:
                return admitted
        except DeniedError as error:
            if last or not error.provisional:
                raise
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)


def _denial(code: int, reason: str, message: str) -> Json:
    return {"allowed": False, "status": {"code": code, "reason": reason, "message": message}}
