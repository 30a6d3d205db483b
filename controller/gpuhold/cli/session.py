"""One command's connection: reading the cluster once, and saying in one line why that failed."""

import asyncio
import os
from array import array
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.json import decode

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim
from gpuhold.api.kinds import Kind
from gpuhold.api.reservations import Reservation
from gpuhold.api.usage import Account
from gpuhold.cluster.feed import Feed
from gpuhold.cluster.sources import Source, sources
from gpuhold.kube.client import Client, Query, connect, lacks_credentials
from gpuhold.kube.errors import ApiError, KubeError
from gpuhold.kube.reflector import header_of
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.view import Availability, View
from gpuhold.rules.config import Config

INSTALL = "ansible-playbook gpuhold.k8s.install"
_LIST_ATTEMPTS = 4
_ACCESS_REVIEW = Kind("SubjectAccessReview", "authorization.k8s.io/v1", "subjectaccessreviews")

SOURCES = {source.kind: source for source in sources(Config.namespace)}
# The plugin may be newer than the cluster's installation.
SOURCES |= {kind: replace(SOURCES[kind], optional=True) for kind in (kinds.RESERVATION, kinds.ACCOUNT)}
# What it takes to count a node's units. Nodes come first, since that refusal is the plainest to a tenant.
FLEET = (kinds.NODE, kinds.CLASS, kinds.GPU_NODE, kinds.SETTINGS, kinds.CLAIM, kinds.POD, kinds.KUBEVIRT)
# What it takes to decide as the binder does.
EVERYTHING = (
    *FLEET,
    *(kinds.RESERVATION, kinds.NAMESPACE, kinds.BUDGET, kinds.ACCOUNT, kinds.HELM_RELEASE, kinds.WORKLOAD),
    *(kinds.VMI, kinds.VM, kinds.VOLUME, kinds.VOLUME_CLAIM),
)

Order = Claim | Reservation
NOUNS = {kinds.CLAIM: "claim", kinds.RESERVATION: "reservation"}
_CLUSTER_SCOPED = (kinds.CLASS, kinds.BUDGET, kinds.NAMESPACE)


class CommandError(KubeError):
    pass


class ForbiddenError(CommandError):
    pass


class NotServedError(CommandError):
    pass


@dataclass
class Afterword:
    """What the user must hear if the command ends in any way but its report, such as that an order stands."""

    text: str = ""


@dataclass(frozen=True)
class Session:
    client: Client
    # Empty for all namespaces.
    namespace: str
    afterword: Afterword = field(default_factory=Afterword)

    def now(self) -> datetime:
        """By the API server's clock, once it has answered a request. Stored times follow that one."""
        return self.client.clock.now()

    async def items(self, kind: Kind, namespace: str = "", query: Query | None = None) -> AsyncIterator[bytes]:
        """Each object once, also when the server forgets the list between two pages and it is begun again."""
        # Hashes of the names, because a year's usage records stream through here.
        given = array("q")
        for attempts_left in reversed(range(_LIST_ATTEMPTS)):
            earlier = set(given)
            try:
                async for page in self.client.pages(kind.path(namespace), query):
                    for raw in page.items:
                        header = header_of(raw)
                        if (key := hash((header.namespace, header.name))) not in earlier:
                            given.append(key)
                            yield raw
                return
            except ApiError as error:
                if error.status != 410 or not attempts_left:
                    raise self._explained(error, kind, namespace) from None

    async def named(self, kind: Kind, name: str, namespace: str = "") -> list[bytes]:
        """A list, because the 404 of a get can also mean that the CRD is missing."""
        return [raw async for raw in self.items(kind, namespace, {"fieldSelector": f"metadata.name={name}"})]

    async def probe(self, kind: Kind) -> None:
        """Raises what listing the kind would, without reading it all."""
        try:
            await self.client.request("GET", kind.path(), query={"limit": "1"})
        except ApiError as error:
            raise self._explained(error, kind, "") from None

    async def may_patch_status(self, user: str, group: str, kind: Kind) -> bool:
        """The question has the form of a create, though nothing is stored."""
        api_group = kind.api_version.rpartition("/")[0]
        write = {"group": api_group, "resource": kind.plural, "subresource": "status", "verb": "patch"}
        spec = {"user": user, "groups": [group, "system:authenticated"], "resourceAttributes": write}
        try:
            answer = await self.client.request("POST", _ACCESS_REVIEW.path(), {"spec": spec})
        except ApiError as error:
            if error.status == 403:
                raise ForbiddenError(f"You may not create {_ACCESS_REVIEW.plural}. Ask an administrator.") from None
            raise
        return bool(decode(answer)["status"]["allowed"])

    async def view(self, wanted: Iterable[Kind]) -> View:
        return (await self.cache(wanted)).view

    async def cache(self, wanted: Iterable[Kind]) -> Cache:
        return await self._load(SOURCES[kind] for kind in wanted)

    async def namespace_view(self, namespace: str, wanted: Iterable[Kind]) -> View:
        """The classes, and what the user may read of these kinds in one namespace. The others are unreadable in it."""
        return await self.view_in(namespace, [kinds.CLASS], if_possible=wanted)

    async def view_in(self, namespace: str, wanted: Iterable[Kind], *, if_possible: Iterable[Kind] = ()) -> View:
        """Namespaced kinds are listed only in that namespace. Those of `if_possible` may be forbidden."""

        def source(kind: Kind) -> Source:
            return SOURCES[kind] if kind in _CLUSTER_SCOPED else replace(SOURCES[kind], namespace=namespace)

        cache = await self._load(map(source, wanted))
        for kind in if_possible:
            try:
                await self._list(Feed(source(kind), cache, self.now, lambda: None))
            except ForbiddenError:
                cache.set_availability(kind, Availability.UNREADABLE, self.now())
        return cache.view

    async def orders(self, kind: Kind, namespace: str, name: str = "") -> list[Any]:
        """Claims, reservations or accounts, by namespace and name."""
        query = {"fieldSelector": f"metadata.name={name}"} if name else {}
        cache = await self._load([replace(SOURCES[kind], namespace=namespace, query=query, optional=False)])
        return sorted(cache.table(kind).values(), key=lambda each: (each.namespace, each.name))

    async def claims(self, namespace: str, name: str = "") -> list[Claim]:
        return await self.orders(kinds.CLAIM, namespace, name)

    async def reservations(self, namespace: str) -> list[Reservation]:
        return await self.orders(kinds.RESERVATION, namespace)

    async def accounts(self, namespace: str) -> list[Account]:
        return await self.orders(kinds.ACCOUNT, namespace, names.ACCOUNT_NAME)

    async def order(self, name: str, kind: Kind | None) -> Order:
        """Without a kind, the claim or the reservation of that name."""
        found: list[Order] = await self.orders(kind or kinds.CLAIM, self.namespace, name)
        if not kind:
            # A role or a cluster that knows only claims.
            with suppress(ForbiddenError, NotServedError):
                found += await self.orders(kinds.RESERVATION, self.namespace, name)
        noun = NOUNS[found[0].kind if found else kind or kinds.CLAIM]
        if not found:
            other = "" if kind else ", and no reservation of that name"
            raise CommandError(
                f"There is no {noun} {name} in {place(self.namespace)}{other}. 'kubectl gpu {noun}s' lists them."
            )
        if len({each.kind for each in found}) > 1:
            raise CommandError(f"There is both a claim and a reservation. Write gpuclaim/{name} or reservation/{name}.")
        if len(found) > 1:
            raise CommandError(f"{len(found)} namespaces have a {noun} {name}. Choose one with -n.")
        return found[0]

    async def _load(self, wanted: Iterable[Source]) -> Cache:
        cache = Cache()
        lists = (self._list(Feed(source, cache, self.now, lambda: None)) for source in wanted)
        # The first failure in order, not in time, so that one cause always gives one message.
        for failure in await asyncio.gather(*lists, return_exceptions=True):
            if failure:
                raise failure
        return cache

    async def _list(self, feed: Feed) -> None:
        source = feed.source
        feed.list_started()
        try:
            async for raw in self.items(source.kind, source.namespace, source.query):
                feed.listed(raw)
        except NotServedError:
            if not source.optional:
                raise
            feed.list_failed(served=False)
        else:
            feed.list_finished()

    def _explained(self, error: ApiError, kind: Kind, namespace: str) -> KubeError:
        server = self.client.server
        if lacks_credentials(error):
            return CommandError(f"The API server at {server} refuses these credentials. Renew the kubeconfig.")
        match error.status:
            case 403 if kind in (*NOUNS, kinds.ACCOUNT):
                where = place(namespace) if namespace else "all namespaces"
                return ForbiddenError(f"You may not list {kind.name}s in {where}. Name a namespace of yours with -n.")
            case 403:
                return ForbiddenError(
                    f"You may not list {kind.plural}, which this command needs. Ask an administrator."
                )
            case 404:
                return NotServedError(f"The cluster at {server} lacks the CRD of {kind.name}. Run '{INSTALL}'.")
        return CommandError(f"The API server at {server} cannot list {kind.plural}: {error}.")


def place(namespace: str) -> str:
    return f"namespace {namespace}" if namespace else "any namespace"


@asynccontextmanager
async def open_session(
    kubeconfig: str | None, context: str | None, namespace: str | None, afterword: Afterword
) -> AsyncIterator[Session]:
    """A namespace of None is the context's."""
    async with connect(kubeconfig or _default_kubeconfig(), context, agent="kubectl-gpu", retry=True) as client:
        usual = client.credentials.namespace or "default"
        yield Session(client, usual if namespace is None else namespace, afterword)


def _default_kubeconfig() -> str | None:
    usual = Path("~/.kube/config").expanduser()
    return os.environ.get("KUBECONFIG") or (str(usual) if usual.is_file() else None)
