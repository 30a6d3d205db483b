"""The real API server behind a proxy that refuses one request in five, and expires a continue token."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web

from chaos.proxy import EventLoop, Proxy, Trap
from lab.control_plane import ControlPlane

ACCOUNT = "bad-day"


class BadDay(Proxy):
    """`kubeconfig` is an administrator's. Traps come first, as in any Proxy."""

    def __init__(self, plane: ControlPlane, loop: EventLoop) -> None:
        super().__init__(plane, loop)
        self.kubeconfig = administrator(plane, self.url)
        self.requests = 0
        self.refused: list[int] = []
        # Set it back to False to have another token expire.
        self.expired = False
        # A real server asks for a second or more, which only the first refusal does here, for speed.
        self._refusals = itertools.chain([(429, "1")], itertools.cycle([(503, None), (429, "0"), (503, "0")]))

    async def ask(self, request: web.Request) -> web.Response:
        self.requests += 1
        if self.requests % 5 == 0:
            code, seconds = next(self._refusals)
            self.refused.append(code)
            return status(code, "Too many requests, please try again later.", seconds)
        if "continue" in request.query and not self.expired:
            self.expired = True
            return status(410, "The provided continue parameter is too old to display a consistent list result.")
        return await self.pass_on(request)

    async def pass_on(self, request: web.Request) -> web.Response:
        """Until a token has expired, pages have one item, so that there is a second page."""
        query = {**request.query, "limit": "1"} if "limit" in request.query and not self.expired else request.query
        async with self._open(request, await request.read(), query) as reply:
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    @contextmanager
    def trap(self, matches: Callable[[web.Request], bool], handle: Callable, seconds: float = 0) -> Iterator[Trap]:
        trap = Trap(matches, handle, seconds)
        self.traps.append(trap)
        try:
            yield trap
        finally:
            self.traps.remove(trap)


@contextmanager
def bad_day(plane: ControlPlane) -> Iterator[BadDay]:
    with EventLoop() as loop, BadDay(plane, loop) as proxy:
        yield proxy


def status(code: int, message: str, retry_after: str | None = None) -> web.Response:
    body = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message}
    return web.json_response(body, status=code, headers={"Retry-After": retry_after} if retry_after else {})


def administrator(plane: ControlPlane, url: str) -> Path:
    """With a token, because no client certificate gets past a proxy."""
    account = {"name": ACCOUNT, "namespace": "default"}
    plane.api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    plane.api.apply(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": ACCOUNT},
            "subjects": [{"kind": "ServiceAccount", **account}],
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        }
    )
    kubeconfig = plane.kubeconfig_with_token(plane.token("default", ACCOUNT))
    kubeconfig.write_text(kubeconfig.read_text().replace(plane.url, url))
    return kubeconfig
