from dataclasses import replace

from lab import stand_ins, vms
from lab.objects import RESOURCE, condition, gpu_class
from lab.paper_cluster import cluster_with, gpu_node


def test_the_settings_say_that_the_binder_is_disabled_only_while_it_is():
    cluster = cluster_with(enabled=False)
    assert cluster.find("GPUSettings", "cluster")["spec"]["enabled"] == "false"
    cluster.config = replace(cluster.config, enabled=True)
    cluster.restart()
    cluster.wait()
    assert "enabled" not in cluster.find("GPUSettings", "cluster")["spec"]


def test_the_settings_hold_every_gpu_resource_name_and_a_class_left_out_of_kubevirts_table_says_so():
    table = vms.kubevirt(pci={"nvidia.com/T4": "10de:1eb8", "intel.com/nic": "8086:1572"}, mdev=["nvidia.com/A2-4Q"])
    offers = [gpu_class("vm"), gpu_class("pods", "amd.com/gpu", mode="container")]
    report = gpu_node("n", resourceNames=["habana.ai/gaudi"])
    config = {"resource_names": ("flag.io/gpu",), "raw_requests": "forbidden"}
    cluster = cluster_with(table, *offers, report, served=stand_ins.KUBEVIRT, **config)
    names = f"amd.com/gpu,flag.io/gpu,habana.ai/gaudi,nvidia.com/A2-4Q,{RESOURCE},nvidia.com/T4"
    wanted = {"rawResourceNames": "forbidden", "resourceNames": names}
    cluster.delete("GPUSettings", "cluster")
    cluster.wait()
    assert cluster.find("ConfigMap", "gpuhold-system/cozystack-gpu-settings")["data"] == wanted
    assert cluster.find("GPUSettings", "cluster")["spec"] == wanted | dict.fromkeys(
        ["term", "sharesTerm"], cluster.config.term
    )
    reasons = [
        condition(cluster.find("GPUClass", name), "ResourceNameNotPermitted")["reason"] for name in ("vm", "pods")
    ]
    assert reasons == ["NotInPermittedHostDevices", "None"]
