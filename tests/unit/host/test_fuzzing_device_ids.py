"""Device plugins choose their IDs freely, so any text can arrive."""

import re

from gpuhold_host.id_forms import FORMS, read_id, vendor_of
from lab.typos import mistyped

UUID = "0a1b2c3d-0000-4000-8000-123456789012"
IDS = ["0000:c1:00.0", UUID, f"GPU-{UUID}::2", f"MIG-GPU-{UUID}/1/0", f"MIG-{UUID}-_-3"]
IDS += ["nvidia1/vgpu0", "nvidia1/gi3", "amdgpu_xcp_12", "card0-7"]


def test_a_damaged_id_is_unknown_or_is_read_from_its_own_text():
    forms = set()
    for device_id in mistyped(IDS, 3000):
        read = read_id(device_id)
        assert vendor_of("example.com/other", device_id) == (read and read.form.vendor_id)
        if read:
            forms.add(read.form)
            assert re.fullmatch(r"[a-z0-9][-a-z0-9_.:]*", read.key), device_id
            assert read.key in device_id.lower(), device_id
            assert read.replica is None or device_id.endswith(str(read.replica)), device_id
    assert forms == set(FORMS)
