import pytest
from ansible.errors import AnsibleActionFail
from ansible_collections.gpuhold.k8s.plugins.plugin_utils.batches import fail_percentage, serial


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        (None, ["0"]),
        ("", ["0"]),
        (2, ["2"]),
        (" 10 %", ["10%"]),
        ([1, "5", "25%"], ["1", "5", "25%"]),
        ("[1, 50%]", ["1", "50%"]),
    ],
)
def test_batch_sizes_are_read_as_people_type_them(given, sizes):
    assert serial(given) == sizes


@pytest.mark.parametrize("given", [-1, "0%", "101%", 0.1, "2.5%", True, "one", [1, "x"]])
def test_a_size_that_ansible_would_misread_is_refused(given):
    with pytest.raises(AnsibleActionFail, match="gpu_serial is"):
        serial(given)


@pytest.mark.parametrize(("given", "percentage"), [(None, 100), (0, 0), ("0", 0), (" 25 % ", 25), (12.5, 12.5)])
def test_a_percentage_is_read_with_or_without_its_sign(given, percentage):
    assert fail_percentage(given) == percentage


@pytest.mark.parametrize("given", [-1, 101, "none", False])
def test_any_other_percentage_is_refused(given):
    with pytest.raises(AnsibleActionFail, match="from 0 to 100"):
        fail_percentage(given)
