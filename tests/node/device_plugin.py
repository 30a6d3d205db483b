"""A simulated device plugin that a real kubelet talks to over gRPC."""

import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, message_factory

FOLDER = Path("/var/lib/kubelet/device-plugins")
ENDPOINT = "simulated.sock"


@cache
def _messages():
    with tempfile.NamedTemporaryFile() as output:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--descriptor_set_out={output.name}"]
        subprocess.run([*protoc, "device_plugin.proto"], cwd=Path(__file__).parent, check=True)
        return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(output.read()).file)


def _encode(name, **fields):
    return _messages()[f"v1beta1.{name}"](**fields).SerializeToString()


class DevicePlugin:
    """Each device appears in its container as the character device /dev/gpu/ID."""

    def __init__(self, resource_name, device_ids):
        self.resource_name = resource_name
        self._health = dict.fromkeys(device_ids, "Healthy")
        self._changed = threading.Condition()
        self._server = None

    def register(self):
        """Needed again after each start of kubelet, which deletes the socket."""
        self.stop()
        handlers = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: _encode("Empty")),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate),
        }
        service = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", handlers)
        self._server = grpc.server(ThreadPoolExecutor(4), [service])
        self._server.add_insecure_port(f"unix://{FOLDER / ENDPOINT}")
        self._server.start()
        request = _encode("RegisterRequest", version="v1beta1", endpoint=ENDPOINT, resource_name=self.resource_name)
        with grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock") as channel:
            channel.unary_unary("/v1beta1.Registration/Register")(request, timeout=60, wait_for_ready=True)

    def stop(self):
        if self._server:
            self._server.stop(0).wait()
            self._server = None

    def set_health(self, device_id, healthy):
        with self._changed:
            self._health[device_id] = "Healthy" if healthy else "Unhealthy"
            self._changed.notify_all()

    def _list_and_watch(self, _, context):
        sent = None
        while context.is_active():
            with self._changed:
                if self._health == sent:
                    self._changed.wait(0.5)
                    continue
                sent = dict(self._health)
            yield _encode("DeviceList", devices=[{"id": key, "health": health} for key, health in sent.items()])

    def _allocate(self, request, _):
        def device(device_id):
            return {"container_path": f"/dev/gpu/{device_id}", "host_path": "/dev/zero", "permissions": "rw"}

        containers = _messages()["v1beta1.AllocateRequest"].FromString(request).containers
        return _encode("AllocateResponse", containers=[{"devices": map(device, each.ids)} for each in containers])
