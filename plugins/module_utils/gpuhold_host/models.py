"""Which PCI functions are GPUs, and what they are called."""

from __future__ import annotations

NVIDIA, AMD, INTEL, HABANA = "10de", "1002", "8086", "1da3"
VENDORS = {NVIDIA: "nvidia", AMD: "amd", INTEL: "intel", HABANA: "habana"}

# Display controllers and processing accelerators. Intel's own accelerators are NPUs and FPGAs.
GPU_VENDORS_BY_BASE_CLASS = {"03": {NVIDIA, AMD, INTEL}, "12": {NVIDIA, AMD, HABANA}}

# Chips that drive a server's console: ATI's Rage XL, Radeon 7000 and ES1000.
BMC_GRAPHICS = {(AMD, device_id) for device_id in ("4752", "5159", "515e", "5969")}

# A class's model is immutable and is often taken from here, so add names but never change one.
MODELS = {
    NVIDIA: {
        "1db1": "V100 SXM2 16GB",
        "1db4": "V100 PCIe 16GB",
        "1db5": "V100 SXM2 32GB",
        "1db6": "V100 PCIe 32GB",
        "1df6": "V100S PCIe 32GB",
        "1eb8": "T4",
        "20b0": "A100 SXM4 40GB",
        "20b2": "A100 SXM4 80GB",
        "20b5": "A100 PCIe 80GB",
        "20b7": "A30 PCIe",
        "20bd": "A800 SXM4 40GB",
        "20f1": "A100 PCIe 40GB",
        "20f3": "A800 SXM4 80GB",
        "20f5": "A800 80GB PCIe",
        "20f6": "A800 40GB PCIe",
        "2230": "RTX A6000",
        "2235": "A40",
        "2236": "A10",
        "2237": "A10G",
        "2321": "H100L 94GB",
        "2322": "H800 PCIe",
        "2324": "H800",
        "2329": "H20",
        "2330": "H100 SXM5 80GB",
        "2331": "H100 PCIe",
        "2335": "H200 SXM 141GB",
        "233b": "H200 NVL",
        "2342": "GH200",
        "25b6": "A2",
        "26b1": "RTX 6000 Ada",
        "26b5": "L40",
        "26b9": "L40S",
        "26ba": "L20",
        "27b8": "L4",
        "2901": "B200",
        "2941": "HGX GB200",
        "2bb5": "RTX PRO 6000 Blackwell Server Edition",
        "3182": "B300 SXM6 AC",
        "31c2": "GB300",
        "31c3": "GB300",
    },
    AMD: {
        "738c": "MI100",
        "7408": "MI250X",
        "740c": "MI250X/MI250",
        "740f": "MI210",
        "74a0": "MI300A",
        "74a1": "MI300X",
        "74a2": "MI308X",
        "74a5": "MI325X",
        "74b5": "MI300X",  # VF
        "74b9": "MI325X",  # VF
        "75a0": "MI350X",
        "75a3": "MI355X",
    },
    INTEL: {"0bd5": "Max 1550", "0bda": "Max 1100", "56c0": "Flex 170", "56c1": "Flex 140"},
    HABANA: {"1000": "Gaudi", "1020": "Gaudi2", "1060": "Gaudi3", "1063": "Gaudi3 PCIe"},
}
# Other products with the IDs of one above.
NAMESAKES = {"A16": (NVIDIA, "25b6")}


def is_gpu(vendor_id: str, pci_class: str) -> bool:
    return vendor_id in GPU_VENDORS_BY_BASE_CLASS.get(pci_class[:2], ())


def model_name(vendor_id: str, device_id: str) -> str:
    return MODELS.get(vendor_id, {}).get(device_id, f"{vendor_id}-{device_id}")
