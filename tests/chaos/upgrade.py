"""A run begins with the last release, which is upgraded under churn: first the playbook, then a rollout."""

from lab.ansible import SCRIPTS
from lab.binder import external_mode
from lab.versions import CURRENT

ON_DEMAND_VARIABLES = {"binder_raw_resource_names": "on-demand"}
ON_DEMAND_FLAG = "--gpu-raw-resource-names=on-demand"


def run_install(version, plane, webhook_port, **variables):
    folder = plane.folder / f"ansible-{'current' if version is CURRENT else 'release'}"
    ansible = version.ansible(folder, plane.kubeconfig)
    ansible.playbook("gpuhold.k8s.install", variables=external_mode(webhook_port) | variables)


def upgrade(plane, pair, webhook_port, work):
    """`work` returns once the leader has bound some more claims. So the release also leads beside a new replica."""
    run_install(CURRENT, plane, webhook_port, **ON_DEMAND_VARIABLES)
    leader = pair.leader()
    for replica in (pair.other(leader), leader):
        work()
        pair.withdraw(replica)
        assert replica.terminate() == 0, "SIGTERM did not end in a clean exit"
        replica.command = [str(SCRIPTS / "gpu-binder"), *replica.command[1:], ON_DEMAND_FLAG]
        pair.revive(replica)
    pair.leader()
