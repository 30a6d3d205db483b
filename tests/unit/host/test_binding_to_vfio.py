"""The decisions, on a sysfs tree with a stand-in for driverctl. tests/host runs the real one on a real kernel."""

import pytest

from gpuhold_host.pci import scan
from gpuhold_host.vfio_apply import BindError, Rebinder, StuckError, run_driverctl
from gpuhold_host.vfio_plan import Planner
from gpuhold_host.vfio_users import Users
from lab.kubelet import Kubelet
from lab.sysfs import AUDIO, BRIDGE, ETHERNET, VGA

CARD, SOUND, OTHER = "0000:41:00.0", "0000:41:00.1", "0000:c1:00.0"
UNTOUCHED = {CARD: "nouveau", SOUND: "snd_hda_intel", OTHER: "nouveau"}


class Server:
    def __init__(self, sysfs, folder):
        self.sysfs, self.overrides = sysfs, folder / "driverctl.d"
        self.calls, self.failures = [], {}
        self.kubelet_options = {"ask_kubelet": False}
        sysfs.add("0000:40:01.0", "8086:347a", BRIDGE, driver="pcieport", group=7)
        sysfs.add(CARD, "10de:26b9", VGA, driver="nouveau", group=7)
        sysfs.add(SOUND, "10de:22ba", AUDIO, driver="snd_hda_intel", group=7)
        sysfs.add(OTHER, "10de:1eb8", driver="nouveau", group=9)

    def plan(self, *entries, undo=False):
        bus, proc = scan(str(self.sysfs.sys)), str(self.sysfs.proc)
        planner = Planner(bus, proc, Users(bus, proc, **self.kubelet_options), str(self.overrides))
        return planner.release(entries) if undo else planner.bind(entries)

    def apply(self, *entries, undo=False):
        plan = self.plan(*entries, undo=undo)
        assert plan.refusals == []
        Rebinder(scan(str(self.sysfs.sys)), self.driverctl, str(self.overrides)).apply(plan.changes)

    def driverctl(self, arguments):
        self.calls.append(arguments)
        address, driver = arguments[-2:] if "set-override" in arguments else (arguments[-1], None)
        self.sysfs.write(address, "driver_override", driver or "(null)")
        failure = self.failures.get(address) if driver else None
        self.sysfs.bind(address, None if failure else driver or UNTOUCHED[address])
        if failure:
            raise failure

    def refusal(self, *entries, undo=False):
        (only,) = self.plan(*entries, undo=undo).refusals
        return only

    def open(self, node):
        (self.sysfs.proc / "4242/fd").mkdir(parents=True)
        (self.sysfs.proc / "4242/fd/3").symlink_to(node)
        (self.sysfs.proc / "4242/comm").write_text("trainer\n")

    @property
    def drivers(self):
        bus = scan(str(self.sysfs.sys))
        return {address: bus.function(address).driver for address in UNTOUCHED}

    @property
    def saved(self):
        return {path.name.removeprefix("pci-"): path.read_text().strip() for path in self.overrides.glob("*")}


@pytest.fixture
def server(sysfs, tmp_path):
    return Server(sysfs, tmp_path)


@pytest.fixture
def kubelet(server):
    with Kubelet() as running:
        server.kubelet_options = {"socket": str(running.socket)}
        yield running


def test_a_card_and_its_own_functions_are_bound_saved_and_given_back(server):
    server.apply(CARD)
    assert server.saved == {CARD: "vfio-pci", SOUND: "vfio-pci"}
    assert server.drivers == UNTOUCHED | server.saved
    assert server.plan(CARD).changes == []

    server.apply(CARD, undo=True)
    assert (server.drivers, server.saved) == (UNTOUCHED, {})
    assert server.plan(CARD, undo=True).changes == []


@pytest.mark.parametrize(
    "entry", ["C1:00.0", "00000000:C1:00.0", " 0000:c1:00.0\r", "t4", "NVIDIA T4", "10DE:1EB8", "10de-1eb8"]
)
def test_a_gpu_is_named_as_other_tools_print_it(server, entry):
    assert list(server.plan(entry, "", entry).steps) == [OTHER]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("2460.0", "Quote it"),
        ("H100", "Did you mean H100 PCIe or H100 SXM5 80GB"),
        ("$(reboot)", "is not a PCI address"),
        (SOUND, f"There is no GPU at {SOUND}. This host has {CARD} (L40S), {OTHER} (T4)."),
    ],
)
@pytest.mark.parametrize("undo", [False, True])
def test_a_mistyped_gpu_is_refused(server, entry, said, undo):
    assert said in server.refusal(entry, undo=undo)


def test_a_model_that_this_host_lacks_is_only_a_warning(server):
    plan = server.plan("MI300X", "T4")
    assert (list(plan.steps), plan.refusals) == ([OTHER], [])
    assert "There is no MI300X here" in plan.warnings[0]


def test_a_card_with_vfs_is_refused_and_one_vf_is_bound_alone(server, sysfs):
    vfs = sysfs.add_vfs(OTHER, 2, first_group=100)
    assert f"{OTHER} has 2 VFs enabled" in server.refusal("T4")
    plan = server.plan(vfs[0])
    assert (list(plan.steps), plan.refusals) == ([vfs[0]], [])


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda sysfs: sysfs.write(CARD, "boot_vga", 1), "is the boot display"),
        (lambda sysfs: sysfs.add_mdev(CARD, "L40S-6Q", group=200), "carries vGPUs"),
        (lambda sysfs: sysfs.stop_answering(CARD), "has fallen off the bus"),
        (lambda sysfs: sysfs.add("0000:42:00.0", "8086:10fb", ETHERNET, driver="ixgbe", group=7), "42:00.0 (ixgbe)"),
        (lambda sysfs: sysfs.add("0000:42:00.0", "10de:26b9", group=7), "42:00.0 (no driver)"),
        (lambda sysfs: sysfs.write(SOUND, "class", "junk"), "41:00.1 (unreadable)"),
    ],
)
def test_a_card_that_cannot_safely_move_is_refused(server, sysfs, spoil, said):
    spoil(sysfs)
    assert said in server.refusal(CARD, OTHER)


@pytest.mark.parametrize(
    ("cpu", "arguments", "said"),
    [
        ("GenuineIntel", "quiet", "add the kernel argument intel_iommu=on"),
        ("GenuineIntel", "intel_iommu=on", "is set, so enable VT-d in the firmware"),
        ("AuthenticAMD", "quiet", "Enable AMD-Vi"),
        ("AuthenticAMD", "amd_iommu=off", "Remove the kernel argument amd_iommu=off"),
    ],
)
def test_without_an_iommu_the_kernel_argument_is_named_once(server, sysfs, cpu, arguments, said):
    for card in (CARD, OTHER):
        (sysfs.path(card) / "iommu_group").unlink()
    (sysfs.proc / "cpuinfo").write_text(f"processor\t: 0\nvendor_id\t: {cpu}\n")
    (sysfs.proc / "cmdline").write_text(arguments)
    assert said in server.refusal(CARD, OTHER)


@pytest.mark.parametrize(
    ("address", "entry", "node"),
    [
        (CARD, "drm/renderD128", "/dev/dri/renderD128"),
        (CARD, "accel/accel0", "/run/container/dev/accel/accel0 (deleted)"),
        (SOUND, "sound/card1/controlC1", "/dev/snd/controlC1"),
    ],
)
def test_a_card_that_a_process_has_open_is_refused(server, sysfs, address, entry, node):
    (sysfs.path(address) / entry).mkdir(parents=True)
    server.open(node)
    assert server.refusal(CARD, OTHER).startswith(f"{address} is in use by process 4242 (trainer)")


def test_nvidias_device_node_is_found_by_its_minor_number(server, sysfs):
    for minor, card in enumerate((CARD, OTHER)):
        sysfs.load_nvidia_driver(card, "any")
        (sysfs.proc / "driver/nvidia/gpus" / card / "information").write_text(f"Device Minor: \t {minor}\n")
    server.open("/dev/nvidia1")
    assert server.refusal(CARD, OTHER).startswith(f"{OTHER} is in use")


def test_a_card_in_a_running_vm_is_saved_without_an_unbind_and_not_given_back(server, sysfs):
    sysfs.bind(OTHER, "nvgrace_gpu_vfio_pci")
    sysfs.write(OTHER, "driver_override", "nvgrace_gpu_vfio_pci")
    server.open("/dev/vfio/9")
    server.apply(OTHER)
    assert (server.calls, server.saved) == ([], {OTHER: "nvgrace_gpu_vfio_pci"})
    assert "in use by process 4242" in server.refusal(OTHER, undo=True)


def test_a_card_that_a_pod_holds_is_refused_and_an_idle_offered_one_gets_a_warning(server, sysfs, kubelet):
    uuids = [sysfs.load_nvidia_driver(card, "any") for card in (CARD, OTHER)]
    kubelet.offer("nvidia.com/gpu", uuids)
    kubelet.assign("tenant-a", "train", "nvidia.com/gpu", uuids[:1])
    assert server.refusal(CARD, OTHER).startswith(f"{CARD} is in use by pod tenant-a/train")
    assert "is offered as nvidia.com/gpu" in server.plan(OTHER).warnings[0]

    kubelet.assign("tenant-b", "slice", "nvidia.com/mig-1g.10gb", [uuids[1].replace("GPU", "MIG")])
    assert "pod tenant-b/slice" in server.refusal(OTHER)


def test_a_silent_kubelet_is_not_taken_for_an_idle_one(server, kubelet):
    server.apply(CARD)
    kubelet.stop()
    assert "kubelet cannot be asked" in server.refusal(OTHER)
    assert server.plan(CARD).refusals == []


def test_a_failed_bind_puts_everything_back(server):
    server.failures[OTHER] = BindError("failed to bind")
    with pytest.raises(BindError, match=f"{OTHER}: failed to bind. Everything was put back"):
        server.apply(CARD, OTHER)
    assert (server.drivers, server.saved) == (UNTOUCHED, {})


def test_a_driver_that_does_not_let_go_is_not_tried_again(server):
    with pytest.raises(StuckError) as stuck:
        run_driverctl("sleep", ["60"], timeout=0.01)
    server.failures[OTHER] = stuck.value
    with pytest.raises(BindError, match=f"Not put back: {OTHER}"):
        server.apply(CARD, OTHER)
    assert server.drivers == UNTOUCHED | {OTHER: None}


def test_the_overrides_of_a_card_that_was_pulled_out_can_be_removed(server, sysfs):
    server.apply(CARD, OTHER)
    sysfs.remove(CARD)
    sysfs.remove(SOUND)
    server.apply(CARD, undo=True)
    assert server.saved == {OTHER: "vfio-pci"}


def test_a_card_that_vfio_took_by_its_ids_is_left_with_a_warning(server, sysfs):
    sysfs.bind(OTHER, "vfio-pci")
    plan = server.plan(OTHER, undo=True)
    assert plan.changes == []
    assert "/etc/modprobe.d" in plan.warnings[0]


GRACE_ALIAS = "alias vfio_pci:v000010DEd00002342sv*sd*bc*sc*i* nvgrace_gpu_vfio_pci"


def test_a_card_gets_the_kernels_variant_driver_if_it_has_one(server):
    server.sysfs.add(OTHER, "10de:2342", driver="nouveau", group=9)
    server.sysfs.install_kernel(GRACE_ALIAS, "alias pci:v000010DEd*sv*sd*bc03sc*i* nouveau")
    server.apply("GH200", "L40S")
    assert server.drivers == server.saved == {CARD: "vfio-pci", SOUND: "vfio-pci", OTHER: "nvgrace_gpu_vfio_pci"}
    assert server.plan("GH200").changes == []
    server.apply("GH200", undo=True)
    assert server.drivers[OTHER] == "nouveau"


def test_a_card_that_is_on_plain_vfio_pci_is_not_torn_from_its_vm(server):
    server.sysfs.add(OTHER, "10de:2342", driver="vfio-pci", group=9)
    server.sysfs.install_kernel(GRACE_ALIAS)
    plan = server.plan("GH200")
    assert not plan.steps[OTHER].rebind
    assert "the kernel has nvgrace_gpu_vfio_pci for it" in plan.warnings[0]


@pytest.mark.parametrize(("ids", "entry"), [("10de:25b6", "A16"), ("10de:1b38", "tesla p40")])
def test_a_card_can_be_chosen_by_a_name_that_the_table_lacks(server, ids, entry):
    server.sysfs.pci_ids.write_text("10de  NVIDIA\n\t1b38  GP102GL [Tesla P40]\n")
    server.sysfs.add(OTHER, ids, driver="nouveau", group=9)
    assert list(server.plan(entry).steps) == [OTHER]


def test_a_card_with_a_partition_in_use_is_refused(server, kubelet):
    cards = [server.sysfs.add(f"0000:{bus}:00.0", "1002:74a1", driver="amdgpu", group=bus) for bus in (50, 51)]
    ids = [each for index, card in enumerate(cards) for each in server.sysfs.divide_amd_card(card, index)]
    kubelet.offer("amd.com/gpu", ids)
    kubelet.assign("a", "train", "amd.com/gpu", ids[-1:])
    assert "in use by pod a/train" in server.refusal(cards[1])
    assert server.plan(cards[0]).refusals == []
    server.open("/dev/dri/renderD130")
    assert "in use by process 4242" in server.refusal(cards[0])


def test_a_pod_on_an_unknown_id_counts_for_every_card_of_that_vendor(server, kubelet):
    gaudi = server.sysfs.add("0000:50:00.0", "1da3:1020", "120000", driver="habanalabs", group=50)
    kubelet.offer("habana.ai/gaudi", ["AM249"])
    kubelet.assign("a", "train", "habana.ai/gaudi", ["AM249"])
    assert "in use by pod a/train" in server.refusal(gaudi)
    assert server.plan(OTHER).refusals == []
