import json
import os

import pytest

from gpuhold.kube.credentials import load_credentials


@pytest.mark.parametrize(
    ("current", "given", "port"), [(("1", "2"), None, "1"), (("", "2"), None, "2"), (("1", "2"), "2", "2")]
)
async def test_of_several_kubeconfig_files_the_first_current_context_counts(tmp_path, current, given, port):
    for name, context in zip("12", current, strict=True):
        config = {
            "clusters": [{"name": name, "cluster": {"server": f"http://127.0.0.1:{name}"}}],
            "users": [{"name": name, "user": {"token": "t"}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": context,
        }
        (tmp_path / name).write_text(json.dumps(config))
    credentials = await load_credentials(os.pathsep.join(str(tmp_path / name) for name in "12"), given)
    assert credentials.configuration.host == f"http://127.0.0.1:{port}"
