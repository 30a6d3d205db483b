"""/healthz and /readyz. The standard library serves them, because the agent's memory is paid on every host."""

import socket
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread

from gpuhold.flags import Address


def serve_probes(address: Address, is_ready: Callable[[], bool]) -> None:
    """Answer in the background until the process ends. Raises OSError when the address cannot be had."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            passes = {"/healthz": True, "/readyz": is_ready()}.get(self.path.partition("?")[0])
            status = {True: HTTPStatus.OK, False: HTTPStatus.SERVICE_UNAVAILABLE, None: HTTPStatus.NOT_FOUND}[passes]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"{status.phrase}\n".encode())

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingTCPServer):
        daemon_threads = True

        def handle_error(self, *_: object) -> None:
            """A prober that hangs up early is no news."""

    both_families = address.host is None and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both_families or ":" in (address.host or "") else socket.AF_INET
    server = Server(("", 0), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = socket.create_server(
        (address.host or "", address.port), family=family, dualstack_ipv6=both_families
    )
    Thread(target=server.serve_forever, args=[None], daemon=True).start()
