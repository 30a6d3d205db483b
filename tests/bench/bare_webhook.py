"""The least that any webhook could do for a pod on a reservation. Run with a port and a certificate's file."""

import ssl
import sys
from base64 import b64encode

from aiohttp import web
from msgspec.json import decode, encode

from gpuhold.api.shares import held_share
from lab.objects import RESOURCE

RESERVATION = "team"


async def add_share(request: web.Request) -> web.Response:
    review = decode(await request.read())
    asked = review.pop("request")
    share = held_share(f"{asked['namespace']}/{RESERVATION}", RESOURCE).replace("/", "~1")
    paths = (f"/spec/containers/0/resources/{side}/{share}" for side in ("limits", "requests"))
    patch = b64encode(encode([{"op": "add", "path": path, "value": "1"} for path in paths])).decode()
    review["response"] = {"uid": asked["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
    return web.Response(body=encode(review), content_type="application/json")


def main(port: str, certificate: str) -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate)
    application = web.Application()
    application.router.add_post("/", add_share)
    web.run_app(application, host="127.0.0.1", port=int(port), ssl_context=tls, access_log=None)


if __name__ == "__main__":
    main(*sys.argv[1:])
