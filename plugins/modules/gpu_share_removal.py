"""Take gpuhold's shares off the Nodes."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_share_removal
short_description: Take gpuhold's shares off the Nodes
version_added: 0.1.0
description:
  - Waits until the binder has stopped, or runs with C(--publish-shares=false).
  - Removes the C(gpuhold.) resources from every Node, and the autoscalers' annotations that the binder set.
  - Deletes the pods that have a share and no node, each with an Event, so that their controllers make new ones.
    Other pods are left alone.
  - The role C(binder) does this when C(binder_publish_shares) is false. Run it yourself if you install with GitOps.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: gpuhold.k8s.cluster
attributes:
  check_mode:
    description: Lists what would be changed. It does not wait.
    support: full
options:
  wait_timeout:
    description: Seconds to wait for the binder to stop publishing.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Clean up after a binder that no longer publishes shares
  gpuhold.k8s.gpu_share_removal:
"""

RETURN = r"""
changed_objects:
  description: The Nodes that were edited, and the pods that were deleted.
  returned: always
  type: list
  elements: str
  sample: [Node gpu-1, Pod acme/train-0]
"""

from typing import Any

from ..module_utils.cluster_module import cluster_module
from ..module_utils.gpuhold_host.api_client import ClusterError
from ..module_utils.share_removal import ShareRemoval, wait_until_unpublished

ARGUMENTS: dict[str, Any] = {"wait_timeout": {"type": "int", "default": 300}}


def main() -> None:
    module, client = cluster_module(ARGUMENTS)
    changed: list[str] = []
    try:
        if not module.check_mode:
            wait_until_unpublished(client, module.params["wait_timeout"])
        removal = ShareRemoval(client, changed, dry_run=module.check_mode)
        removal.clear_nodes()
        removal.delete_waiting_pods("the binder no longer publishes shares")
    except ClusterError as error:
        module.fail_json(msg=str(error), changed=bool(changed), changed_objects=changed)
    module.exit_json(changed=bool(changed), changed_objects=changed)


if __name__ == "__main__":
    main()
