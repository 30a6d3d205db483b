"""Raw JSON requests. The library's generated models cost many times what the rules do."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import aiohttp
from aiohttp_retry import RetryClient
from msgspec import DecodeError, Raw, Struct
from msgspec.json import decode, encode

from gpuhold.kube.clock import Clock
from gpuhold.kube.credentials import Credentials, load_credentials
from gpuhold.kube.errors import ApiError, ConfigError, UnreachableError
from gpuhold.kube.retries import WhileBusy

Query = Mapping[str, str]

_PAGE_SIZE = "500"
_TIMEOUT = 30.0
_MERGE_PATCH, _APPLY_PATCH = "application/merge-patch+json", "application/apply-patch+yaml"
# Reloading may run a credential plugin, so it is not done for every refused request.
_RELOAD_INTERVAL = 5.0


class _Status(Struct):
    code: int = 500
    message: str = ""


class _ListMeta(Struct, rename={"version": "resourceVersion", "token": "continue"}):
    version: str = ""
    token: str = ""


class _List(Struct):
    metadata: _ListMeta
    items: list[Raw] | None = None


class Page(NamedTuple):
    # Copied one at a time, and the page is let go after the last, so that a list needs little memory.
    items: Iterator[bytes]
    version: str


def _page(body: bytes) -> tuple[Page, str]:
    found = decode(body, type=_List)
    return Page(map(bytes, found.items or ()), found.metadata.version), found.metadata.token


def status_error(body: bytes, status: int | None = None, retry_after: str = "") -> ApiError:
    try:
        details = decode(body, type=_Status)
    except DecodeError:
        details = _Status(message=body[:200].decode(errors="replace").strip())
    return ApiError(status or details.code, details.message, float(retry_after) if retry_after.isdecimal() else 0)


def lacks_credentials(error: ApiError) -> bool:
    """A token file that was read while it was empty makes us anonymous, which is refused with a 403."""
    return error.status == 401 or (error.status == 403 and 'User "system:anonymous"' in error.message)


class Client:
    def __init__(
        self,
        session: aiohttp.ClientSession | RetryClient,
        credentials: Credentials,
        source: tuple[str | None, str | None],
    ):
        self._session = session
        self._source = source
        self._reloaded = time.monotonic()
        self.credentials = credentials
        self.clock = Clock()

    @property
    def server(self) -> str:
        return str(self.credentials.configuration.host).rstrip("/")

    async def request(
        self, method: str, path: str, body: object = None, query: Query | None = None, *, seconds: float = _TIMEOUT
    ) -> bytes:
        """A PATCH is a merge patch."""
        async with self._open(method, path, body, query, seconds) as response:
            return await response.read()

    async def apply(self, path: str, body: object, manager: str) -> bytes:
        """Server-side apply, without force."""
        async with self._open("PATCH", path, body, {"fieldManager": manager}, _TIMEOUT, _APPLY_PATCH) as response:
            return await response.read()

    async def pages(self, path: str, query: Query | None = None) -> AsyncIterator[Page]:
        """Items stay undecoded, so that one bad object cannot spoil its page."""
        paging = {"limit": _PAGE_SIZE}
        while True:
            page, token = _page(await self.request("GET", path, query={**(query or {}), **paging}))
            yield page
            if not token:
                return
            paging["continue"] = token

    async def lines(self, path: str, query: Query, *, seconds: float) -> AsyncGenerator[bytes, None]:
        async with self._open("GET", path, None, query, seconds) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    yield line

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, body: object, query: Query | None, seconds: float, patch: str = _MERGE_PATCH
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials = self.credentials
        headers = await credentials.headers()
        headers["Content-Type"] = patch if method == "PATCH" else "application/json"
        sent = self.clock.monotonic()
        try:
            async with self._session.request(
                method,
                self.server + path,
                params=query,
                data=None if body is None else encode(body),
                headers=headers,
                ssl=credentials.tls,
                server_hostname=credentials.configuration.tls_server_name,
                proxy=credentials.configuration.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=min(seconds, 10)),
            ) as response:
                if response.status < 500:  # Any other may be a load balancer's, with a clock of its own.
                    self.clock.observe(response.headers.get("Date", ""), sent)
                if response.status >= 300:
                    refusal = status_error(
                        await response.read(), response.status, response.headers.get("Retry-After", "")
                    )
                    if lacks_credentials(refusal):
                        await self._reload()
                    raise refusal
                yield response
        except (aiohttp.ClientError, asyncio.TimeoutError) as error:
            if isinstance(error, aiohttp.ClientSSLError):
                await self._reload()
            raise UnreachableError(f"The API server at {self.server} is unreachable: {_cause(error)}") from None

    async def _reload(self) -> None:
        """The library reads certificates and token files once, and both rotate."""
        if time.monotonic() - self._reloaded > _RELOAD_INTERVAL:
            self._reloaded = time.monotonic()
            with suppress(ConfigError):  # Perhaps caught in mid-rotation. The request's own error is reported.
                self.credentials = await load_credentials(*self._source)


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not signed by the configured authority, or not for this address"
    if isinstance(error, aiohttp.ClientConnectorError):
        return str(error.os_error.strerror or "no connection")
    # A ClientResponseError's text would include the request's headers.
    return "no answer in time" if isinstance(error, asyncio.TimeoutError) else type(error).__name__


@asynccontextmanager
async def connect(
    kubeconfig: str | None, context: str | None = None, *, agent: str, retry: bool = False
) -> AsyncIterator[Client]:
    """With `retry`, a request that finds the server busy is sent again, so a write may arrive twice."""
    credentials = await load_credentials(kubeconfig, context)
    headers = {"User-Agent": agent, "Accept": "application/json"}
    # Callers bound their own requests. With a limit here, writes that hang would keep the Lease from being renewed.
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        connector=connector, headers=headers, cookie_jar=aiohttp.DummyCookieJar()
    ) as session:
        sender = RetryClient(session, retry_options=WhileBusy()) if retry else session
        yield Client(sender, credentials, (kubeconfig, context))
