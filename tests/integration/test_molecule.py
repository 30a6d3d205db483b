from lab.ansible import CHECKOUT
from lab.binaries import binary
from lab.hosts import bare_host, l40s_host


def test_site_passes_check_mode_converges_is_idempotent_and_verifies(ansible, api, lab_folder):
    with l40s_host("pushed", lab_folder, api) as pushed, bare_host("served", lab_folder, api) as served:
        ansible.variables |= {"agent_image": "example.com/gpuhold:1", "agent_wait": False}
        ansible.variables["lab_kubectl"] = binary("kubectl")
        ansible.hosts = {"pushed": pushed.variables, "served": served.variables | {"agent_mode": "daemonset"}}
        environment = {
            "LAB_INVENTORY": str(ansible.inventory),
            "MOLECULE_GLOB": str(CHECKOUT / "tests/molecule/*/molecule.yml"),
            "ANSIBLE_COLLECTIONS_PATH": str(ansible.folder / "collections"),
            "NO_COLOR": "1",
        }
        ansible.timeout = 550  # It runs site three times.
        run = ansible.run("molecule", "test", "--scenario-name=site", env=environment)
    # molecule only warns about a step whose playbook it cannot find.
    assert "Look for the CRDs" in run.output
    assert "Compare it with the hosts" in run.output
    assert len(api.get("GPUNode", "pushed")["status"]["devices"]) == 4
