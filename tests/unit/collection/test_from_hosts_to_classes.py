"""From a host's files and its plugin's IDs, through its GPUNode, to the proposed class and the binder's holds."""

import json
import shutil
from datetime import timedelta

import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils.catalog_proposal import label_key, propose

from gpuhold_host import models
from gpuhold_host.inventory import describe
from gpuhold_host.kubelet import KubeletView, PluginDevice, Pod
from gpuhold_host.status import host_status
from lab.hosts import mig_ids
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import GRACE, cluster_with, gpu_node
from lab.sysfs import ACCELERATOR, VGA, Sysfs

GPU, AMD, GAUDI = "nvidia.com/gpu", "amd.com/gpu", "habana.ai/gaudi"
CARDS = ["0000:41:00.0", "0000:42:00.0"]
H100, T4 = ("10de:2330", "NVIDIA H100 80GB HBM3"), ("10de:1eb8", "Tesla T4")
TRAINER = Pod("a", "trainer")
PCI_IDS = "# A list\n10de  NVIDIA\n\t1b38  GP102GL [Tesla P40]\n\t\t10de 11d9  A board\n10df  Other\n\t1b38  A hub\n"


class Server:
    """Two cards. Each sync starts from the status of the one before."""

    def __init__(self, folder, name):
        self.name, self.sysfs = name, Sysfs(folder / name)
        self.status, self.facts, self.warnings, self.units, self.labels = None, None, [], {}, {}

    def fit_nvidia(self, ids, product):
        """Returns the UUIDs. The minors run against the addresses."""
        cards = [self.sysfs.add(address, ids) for address in CARDS]
        return [self.sysfs.load_nvidia_driver(card, product, minor=1 - index) for index, card in enumerate(cards)]

    def fit(self, ids, *pci_class, driver):
        return [self.sysfs.add(address, ids, *pci_class, driver=driver) for address in CARDS]

    def fit_divided_mi300x(self, mode="CPX", parts=8):
        cards = enumerate(self.fit("1002:74a1", ACCELERATOR, driver="amdgpu"))
        return [each for index, card in cards for each in self.sysfs.divide_amd_card(card, index, mode, parts)]

    def sync(self, ids, resource=GPU, held=(), unhealthy=0):
        offered = ids if isinstance(ids, dict) else {resource: ids}
        devices = frozenset(PluginDevice(name, each) for name in offered for each in offered[name])
        view = KubeletView(devices, {TRAINER: frozenset(PluginDevice(resource, each) for each in held)})
        facts, self.warnings = describe(str(self.sysfs.sys), str(self.sysfs.proc), view)
        self.facts, self.units = json.loads(json.dumps(facts)), {name: len(offered[name]) for name in offered}
        capacity = {name: units + unhealthy for name, units in self.units.items()}
        self.status = host_status(self.facts, {TRAINER}, {"status": self.status}, capacity)
        assert host_status(self.facts, {TRAINER}, {"status": self.status}, capacity) == self.status
        return self

    @property
    def usable(self):
        return [each["usable"] for each in self.status["degraded"] or ()]

    @property
    def users(self):
        return [each.get("usedBy", {}).get("pod") for each in self.status["devices"]]

    @property
    def node(self):
        made = node(self.name, self.units, labels=self.labels)
        made["metadata"]["uid"] = self.name
        return made

    @property
    def gpu_node(self):
        return gpu_node(self.name, **{name: value for name, value in self.status.items() if value})


@pytest.fixture
def host(tmp_path):
    return Server(tmp_path, "a")


@pytest.fixture
def other(tmp_path):
    return Server(tmp_path, "b")


def plan(*servers, classes=()):
    for item in classes:
        item["metadata"]["uid"] = item["metadata"]["name"]
    return propose([each.gpu_node for each in servers], [each.node for each in servers], classes)


def proposed(*servers):
    """By class name, what one unit is. No class may need a label."""
    proposal = plan(*servers)
    assert (proposal.warnings, proposal.nodes) == ([], [])
    hardware = {item["metadata"]["name"]: item["spec"]["hardware"] for item in proposal.classes}
    return {name: (each.get("unit"), each.get("perCard")) for name, each in hardware.items()}


@pytest.mark.parametrize(
    ("forms", "name", "unit"),
    [
        (["nvidia{minor}"], "t4", "card"),
        (["nvidia{minor}/vgpu0", "nvidia{minor}/vgpu1"], "t4-shared-x2", "slice"),
        (["nvidia{minor}/gi1", "nvidia{minor}/gi2"], "t4-mig-x2", "mig"),
        (["nvidia{minor}/gi1/vgpu0", "nvidia{minor}/gi1/vgpu1"], "t4-shared-x2", "slice"),
        (["{uuid}-0", "{uuid}-1", "{uuid}-2"], "t4-shared-x3", "slice"),
        (["{uuid}-_-0", "{uuid}-_-1"], "t4-shared-x2", "slice"),
        (["{uuid}"], "t4", "card"),
    ],
)
@pytest.mark.parametrize("failure", ["remove", "stop_answering"])
def test_nvidia_ids_give_a_class_a_user_and_a_loss(host, forms, name, unit, failure):
    uuids = host.fit_nvidia(*T4)
    ids = [form.format(uuid=uuid, minor=1 - index) for index, uuid in enumerate(uuids) for form in forms]
    assert proposed(host.sync(ids, held=ids[-1:])) == {name: (unit, len(forms))}
    assert (host.users, host.usable, host.warnings) == ([None, "trainer"], [], [])

    offers = host.status["offers"]
    getattr(host.sysfs, failure)(CARDS[1])
    host.sync(ids, held=ids[-1:])
    loss = {"usable": len(forms), "missing": ids[len(forms) :]}
    assert host.facts["degraded"] == [{"resource_name": GPU, **loss}]
    assert host.status["degraded"] == [{"resourceName": GPU, **loss, "usedBy": [{"namespace": "a", "pod": "trainer"}]}]
    assert host.status["offers"] == offers


def test_an_unloaded_driver_is_no_loss_and_hides_none(host):
    uuids = host.fit_nvidia(*T4)
    host.sync(uuids).sysfs.unload_nvidia_driver()
    assert host.sync(uuids).usable == []
    host.sysfs.remove(CARDS[1])
    assert host.sync(uuids).usable == [1]


def test_intel_shares_are_all_slices_and_go_with_their_card(host):
    for number, card in enumerate(host.fit("8086:56c0", VGA, driver="i915")):
        host.sysfs.add_drm_card(card, number)
    assert proposed(host.sync(["card0-0", "card1-0"], "gpu.intel.com/i915")) == {"flex-170": ("card", 1)}
    ids = ["card0-0", "card0-1", "card1-0", "card1-1"]
    assert proposed(host.sync(ids, "gpu.intel.com/i915")) == {"flex-170-shared-x2": ("slice", 2)}
    host.sysfs.remove(CARDS[0])
    assert host.sync(ids, "gpu.intel.com/i915").usable == [2]


@pytest.mark.parametrize(("mode", "parts"), [("CPX", 8), ("DPX", 2)])
@pytest.mark.parametrize("failure", ["remove", "stop_answering"])
@pytest.mark.parametrize("may_open_gpus", [True, False])
def test_amd_partitions_are_sold_and_lost_as_partitions(host, mode, parts, failure, may_open_gpus):
    ids = host.fit_divided_mi300x(mode, parts)
    if not may_open_gpus:
        shutil.rmtree(host.sysfs.sys / "class/kfd")
    assert proposed(host.sync(ids, AMD, held=ids[-1:])) == {f"mi300x-partition-x{parts}": ("partition", parts)}
    assert host.users == [None, "trainer"]
    offers = host.status["offers"]
    getattr(host.sysfs, failure)(CARDS[1])
    assert set(host.sync(ids, AMD).status["degraded"][0]["missing"]) == set(ids[parts:])
    assert (host.usable, host.status["offers"]) == ([parts], offers)


def test_the_driver_knows_a_partitions_card_better_than_their_order(host):
    cards = host.fit("1002:74a1", ACCELERATOR, driver="amdgpu")
    ids = host.sysfs.divide_amd_card(cards[1], 0) + host.sysfs.divide_amd_card(cards[0], 1)
    assert host.sync(ids, AMD, held=["amdgpu_xcp_0"]).users == [None, "trainer"]


@pytest.mark.parametrize(
    ("card", "driver", "resource", "ids", "name"),
    [
        ("1da3:1020", "habanalabs", GAUDI, ["AM24900001", "AM24900002"], "gaudi2"),
        ("1da3:1063", "habanalabs", GAUDI, ["2490001", "2490002"], "gaudi3-pcie"),
        ("1002:74a1", "amdgpu", AMD, [each.removeprefix("MIG-") for each in mig_ids(2)], "mi300x"),
        ("10de:2941", "vfio-pci", "nvidia.com/pgpu", ["0", "1"], "hgx-gb200"),
    ],
)
@pytest.mark.parametrize("failure", ["remove", "stop_answering"])
def test_a_vendors_resource_is_sold_and_counted_whatever_its_ids(host, card, driver, resource, ids, name, failure):
    assert host.sync(ids, resource).status["resourceNames"] is None
    host.fit(card, ACCELERATOR, driver=driver)
    assert proposed(host.sync(ids, resource)) == {name: ("card", 1)}
    assert (host.facts["unknown_ids"], host.usable) == ([{"resource_name": resource, "ids": ids}], [])
    assert f"{resource} has 2 device IDs of an unknown form" in host.warnings[0]
    for dead, address in enumerate(CARDS, 1):
        getattr(host.sysfs, failure)(address)
        assert host.sync(ids, resource).usable == [2 - dead]
        assert dead == 2 or proposed(host) == {name: ("card", 1)}


@pytest.mark.parametrize("failure", ["remove", "stop_answering"])
@pytest.mark.parametrize("resources", [[GPU], ["nvidia.com/mig-1g.10gb", "nvidia.com/mig-2g.20gb"]])
def test_a_dead_card_takes_its_mig_instances_with_it_once(host, failure, resources):
    host.fit_nvidia(*H100)
    instances = {name: mig_ids(8)[4 * index :][:4] for index, name in enumerate(resources)}
    survivors = {name: ids[:2] for name, ids in instances.items()}
    assert host.sync(instances).usable == []
    getattr(host.sysfs, failure)(CARDS[1])
    lost = [{"resourceName": name, "usable": 2, "missing": CARDS[1:]} for name in resources]
    assert host.sync(instances).status["degraded"] == lost
    assert failure == "remove" or [each["usable"] for each in host.facts["degraded"]] == [2] * len(resources)
    assert host.sync({}).sync(instances).status["degraded"] == lost
    # The plugin marks them unhealthy, and later starts again without them.
    assert set(host.sync(survivors, unhealthy=2).usable) | set(host.sync(survivors).usable) <= {2}
    host.fit_nvidia(*H100)
    assert host.sync(instances).usable == []


def test_a_mig_card_that_leaves_while_kubelet_restarts_is_missed(host):
    host.fit_nvidia(*H100)
    host.sync(mig_ids(14)).sysfs.remove(CARDS[1])
    assert host.sync({}).sync(mig_ids(14)).usable == [7]


def test_mig_instances_and_time_slices_are_two_classes(host, other):
    host.fit_nvidia(*H100)
    slices = [f"{uuid}::{replica}" for uuid in other.fit_nvidia(*H100) for replica in range(7)]
    assert proposed(host.sync(mig_ids(14)), other.sync(slices)) == {
        "h100-sxm5-80gb-mig-x7": ("mig", 7),
        "h100-sxm5-80gb-shared-x7": ("slice", 7),
    }


@pytest.mark.parametrize(
    ("ids", "products"),
    [
        ("10de:1e30", {"Quadro RTX 6000": "Quadro RTX 6000", "Quadro RTX 8000": "Quadro RTX 8000"}),
        ("10de:2236", {"NVIDIA A10-4Q": "A10-4Q", "NVIDIA A10-24Q": "A10-24Q"}),
        ("10de:2236", {"NVIDIA A10-4Q": "A10-4Q", "NVIDIA A10": "A10"}),
        ("10de:25b6", {"NVIDIA A16": "A16", "NVIDIA A2": "A2"}),
    ],
)
def test_products_that_share_their_ids_are_two_classes(host, other, ids, products):
    for server, product in zip((host, other), products, strict=True):
        server.sync(server.fit_nvidia(ids, product))
    assert set(proposed(host, other)) == {name.lower().replace(" ", "-") for name in products.values()}
    assert {item["spec"]["model"] for item in plan(host, other).classes} == set(products.values())


@pytest.mark.parametrize(
    ("ids", "product", "name"),
    [
        (*H100, "h100-sxm5-80gb"),
        ("10de:2321", "NVIDIA H100 NVL", "h100l-94gb"),
        ("10de:2941", "NVIDIA GB200", "hgx-gb200"),
        ("10de:20b0", "NVIDIA PG509-200", "a100-sxm4-40gb"),
        ("10de:26b1", "NVIDIA RTX 6000 Ada Generation", "rtx-6000-ada"),
        ("10de:25b6", "NVIDIA A16", "a16"),
        ("10de:3182", "Unknown", "b300-sxm6-ac"),
        ("10de:3fff", "NVIDIA R900", "r900"),
        ("10de:1b38", "Unknown", "tesla-p40"),
        ("10de:3fff", "NVIDIA Graphics Device", "10de-3fff"),
    ],
)
def test_a_card_keeps_the_tables_name_or_is_named_by_its_driver_or_pci_ids(host, ids, product, name):
    host.sysfs.pci_ids.write_text(PCI_IDS)
    assert list(proposed(host.sync(host.fit_nvidia(ids, product)))) == [name]


@pytest.mark.parametrize(
    ("ids", "driver", "resource", "name"),
    [
        ("10de:31c2", "vfio-pci", GPU, "gb300"),
        ("10de:2324", "vfio-pci", GPU, "h800"),
        ("10de:20f3", "vfio-pci", GPU, "a800-sxm4-80gb"),
        ("1002:75a0", "amdgpu", AMD, "mi350x"),
        ("1002:75a3", "amdgpu", AMD, "mi355x"),
        ("1da3:1060", "habanalabs", GAUDI, "gaudi3"),
    ],
)
def test_a_recent_card_is_named_where_neither_its_driver_nor_pci_ids_names_it(host, ids, driver, resource, name):
    assert list(proposed(host.sync(host.fit(ids, ACCELERATOR, driver=driver), resource))) == [name]


def test_hosts_with_and_without_pci_ids_share_a_class(host, other):
    other.sysfs.pci_ids.write_text(PCI_IDS)
    for server in (host, other):
        server.sync(server.fit("10de:1b38", driver="vfio-pci"))
    assert proposed(host, other) == {"tesla-p40": ("card", 1)}


def test_bmc_graphics_are_no_gpu_beside_real_cards(host):
    host.sysfs.add("0000:01:03.0", "1002:515e", VGA, driver="radeon")
    host.fit("1002:74a1", ACCELERATOR, driver="amdgpu")
    assert proposed(host.sync(["first", "second"], AMD)) == {"mi300x": ("card", 1)}
    assert host.facts["count"] == 2


def holds_outlast(change, server, sold):
    """Whether two holds, and the node's place in the class, survive the change and a run of the catalog."""
    cluster = cluster_with(server.node, server.gpu_node, sold, gpu_claim("held", sold["metadata"]["name"]))
    change()
    proposal = plan(server, classes=[sold])
    cluster.patch("GPUNode", server.name, {"status": server.status})
    for patch in proposal.nodes:
        cluster.patch("Node", server.name, {"metadata": {"labels": patch["metadata"]["labels"]}})
    for patch in proposal.hardware:
        cluster.patch("GPUClass", patch["metadata"]["name"], {"spec": patch["spec"]})
    cluster.add(gpu_claim("new", sold["metadata"]["name"]))
    cluster.wait(GRACE + timedelta(seconds=2))
    return (cluster.where("held", "new"), proposal.classes) == ([server.name] * 2, [])


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    "story", ["pci.ids", "table", "driver", "pci.ids driver", "pci.ids no-pci.ids", "driver table", "driver no-driver"]
)
def test_a_better_or_worse_reading_of_a_card_costs_no_hold(host, monkeypatch, story, labelled):
    ids = host.fit("10de:1b38", driver=None)
    steps = {
        "pci.ids": lambda: host.sysfs.pci_ids.write_text(PCI_IDS),
        "no-pci.ids": lambda: host.sysfs.pci_ids.write_text(""),
        "table": lambda: monkeypatch.setitem(models.MODELS["10de"], "1b38", "P40"),
        "driver": lambda: host.fit_nvidia("10de:1b38", "Tesla P40 24GB"),
        "no-driver": host.sysfs.unload_nvidia_driver,
    }
    *before, last = story.split()
    for step in before:
        steps[step]()
    (item,) = plan(host.sync(ids)).classes
    host.labels = {label_key(GPU): f"{item['metadata']['name']}-container"} if labelled else {}
    sold = gpu_class("sold", GPU, hardware=item["spec"]["hardware"], nodeSelector=host.labels)
    assert holds_outlast(lambda: (steps[last](), host.sync(ids)), host, sold)


def test_other_cards_do_cost_the_holds(host):
    (item,) = plan(host.sync(host.fit_nvidia("10de:25b6", "NVIDIA A2"))).classes
    sold = gpu_class("sold", GPU, hardware=item["spec"]["hardware"])
    assert not holds_outlast(lambda: host.sync(host.fit_nvidia("10de:25b6", "NVIDIA A16")), host, sold)


@pytest.mark.parametrize(
    ("label", "resource", "fit"),
    [
        ("10de-3182-container", GPU, lambda host: host.fit_nvidia("10de:3182", "NVIDIA B300 SXM6 AC")),
        ("10de-1e30-container", GPU, lambda host: host.fit_nvidia("10de:1e30", "Quadro RTX 8000")),
        ("a2-container", GPU, lambda host: host.fit_nvidia("10de:25b6", "NVIDIA A16")),
        ("mi300x-container", AMD, Server.fit_divided_mi300x),
    ],
)
def test_a_class_of_the_first_release_keeps_its_node_when_the_card_gets_another_name(host, label, resource, fit):
    ids = fit(host)
    host.labels = {label_key(resource): label}
    host.sync(ids, resource).status = {"resourceNames": [resource]}
    sold = gpu_class("sold", resource, nodeSelector=host.labels)
    assert holds_outlast(lambda: host.sync(ids, resource), host, sold)


@pytest.mark.parametrize(
    ("card", "selected", "given"),
    [
        (("10de:3182", "NVIDIA B300 SXM6 AC"), "10de-3182-container", "10de-3182-container"),
        (("10de:25b6", "NVIDIA A16"), "a2-container", "a16-container"),
    ],
)
def test_a_host_that_joins_gets_an_old_label_unless_that_names_another_product(host, card, selected, given):
    sold = gpu_class("sold", GPU, nodeSelector={label_key(GPU): selected})
    (patch,) = plan(host.sync(host.fit_nvidia(*card)), classes=[sold]).nodes
    assert patch["metadata"]["labels"] == {label_key(GPU): given}
