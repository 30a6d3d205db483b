import pytest

from gpuhold.admission.claims import admit_claim
from gpuhold.admission.pods import admit_pod
from gpuhold.admission.review import Request, User
from gpuhold.admission.vmis import admit_vmi
from lab import vms
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import PaperCluster

WEBHOOKS = {"GPUClaim": admit_claim, "Pod": admit_pod, "VirtualMachineInstance": admit_vmi}


@pytest.fixture
def cluster():
    """Claim train holds 2 of the 4 units of class l40s, which allows 3 at once."""
    paper = PaperCluster("KubeVirt", "VirtualMachineInstance")
    paper.add(
        vms.kubevirt(),
        node("gpu-1", 4),
        gpu_class("l40s", maxCount=3, tolerations=[{"key": "gpu", "operator": "Exists"}]),
        gpu_class("shared", "nvidia.com/gpu", mode="container", runtimeClassName="nvidia"),
        gpu_claim("train", "l40s", 2),
    )
    paper.settle()
    return paper


@pytest.fixture
def admit(cluster):
    def ask(body, user="tenant", operation="CREATE"):
        request = Request(body, operation, body["metadata"]["namespace"], User(user))
        return WEBHOOKS[body["kind"]](cluster.view, cluster.config, request)

    return ask
