import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils.install_checks import install_blockers


@pytest.mark.parametrize("version", ["v1.32.0", "v1.32.4+k3s1", "v1.33.1-eks-4096722", "v1.100.0", "v2.0.0"])
def test_a_recent_cluster_is_accepted(version):
    assert install_blockers(version, []) == []


@pytest.mark.parametrize("version", ["v1.31.9", "v1.4.0", "v1.31.2-gke.1", "unknown"])
def test_an_old_cluster_is_refused(version):
    assert install_blockers(version, []) == [f"The cluster runs Kubernetes {version}. Upgrade it to 1.32 or newer."]


def test_only_foreign_crds_of_our_group_are_named():
    crds = [
        {"name": "gpuclaims.gpu.cozystack.io", "labels": {"app.kubernetes.io/part-of": "gpuhold"}},
        {"name": "gpunodes.gpu.cozystack.io"},
        {"name": "workloads.cozystack.io"},
        {"name": "things.other.gpu.cozystack.io"},
    ]
    (blocker,) = install_blockers("v1.34.0", [{"metadata": crd} for crd in crds])
    assert "did not create: gpunodes.gpu.cozystack.io. " in blocker
