"""A real image registry that wants a login, on the sandbox's loopback."""

import json
import socket
from base64 import b64encode
from contextlib import contextmanager

from lab.process import Process

PORT = 5000
ADDRESS = f"localhost:{PORT}"
LOGIN = "lab:open-sesame"
HTPASSWD = "lab:$2b$04$/Tqz6QgWVss4zLEB45I83.kIV2W58nFIvn/oDzEaLrjCU3mtJ0EtK"


def _listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


@contextmanager
def serving(plane):
    passwords, config = plane.folder / "htpasswd", plane.folder / "registry.json"
    passwords.write_text(HTPASSWD)
    settings = {
        "version": "0.1",
        "http": {"addr": f"127.0.0.1:{PORT}"},
        "storage": {"filesystem": {"rootdirectory": "/var/lib/registry"}},
        "auth": {"htpasswd": {"realm": "lab", "path": str(passwords)}},
    }
    config.write_text(json.dumps(settings))
    process = Process(["docker-registry", "serve", config], plane.logs / "registry.log")
    try:
        process.start()
        process.wait_until(_listening, "it was listening")
        yield
    finally:
        process.kill()


def pull_secret(name, namespace):
    config = {"auths": {ADDRESS: {"auth": b64encode(LOGIN.encode()).decode()}}}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": json.dumps(config)},
    }
