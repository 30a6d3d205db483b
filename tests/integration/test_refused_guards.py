"""A right is never granted after the API server has refused the policy that confines it."""

import pytest
import yaml
from aiohttp import web

from chaos.proxy import EventLoop, Proxy, Trap


@pytest.fixture(scope="module")
def proxy(control_plane, ansible, api):
    """In front of the real API server. A client certificate cannot pass through it, so Ansible gets a token."""
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "installer"}})
    grant = ["clusterrolebinding", "installer", "--clusterrole=cluster-admin", "--serviceaccount=default:installer"]
    control_plane.kubectl("create", *grant).check_returncode()
    kubeconfig = control_plane.kubeconfig_with_token(control_plane.token("default", "installer"))
    with EventLoop() as loop, Proxy(control_plane, loop) as made:
        config = yaml.safe_load(kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = made.url
        kubeconfig.write_text(yaml.safe_dump(config))
        ansible.variables["gpu_kubeconfig"] = kubeconfig
        yield made


async def refuse(proxy, request):
    return web.json_response({"message": "Not today"}, status=500)


# In the order of an installation, since each run gets further than the one before.
@pytest.mark.parametrize(
    ("playbook", "guard", "kind", "guarded"),
    [
        ("install", "policies/gpuhold-leader-fence", "ClusterRoleBinding", "gpuhold:binder"),
        ("install", "policybindings/gpuhold-raw-requests", "ClusterRole", "gpuhold:claim-editor"),
        ("site", "policies/gpuhold-own-gpunode", "ClusterRoleBinding", "gpuhold:gpunode-writer:kubelets"),
    ],
)
def test_what_a_refused_object_guards_is_not_applied(proxy, ansible, api, playbook, guard, kind, guarded):
    def is_the_guard(request):
        return request.method == "PATCH" and request.path.endswith(guard)

    proxy.traps[:] = [Trap(is_the_guard, refuse, seconds=ansible.timeout)]
    run = ansible.playbook(f"gpuhold.k8s.{playbook}", variables={"agent_mode": "systemd"}, check=False)

    assert run.returncode
    assert f"{guard.partition('/')[2]}: The API server at {proxy.url} answered: Not today" in run.output
    assert api.find(kind, guarded) is None
    assert f"{kind} {guarded}" in run.output.partition('"withheld_objects"')[2]
