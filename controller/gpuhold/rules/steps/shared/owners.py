"""What happens when the binder deletes a consumer's pod."""

from gpuhold.api import kinds
from gpuhold.api.pods import Consumer
from gpuhold.rules.cache.view import View

_RECREATING_OWNERS = frozenset(["ReplicaSet", "StatefulSet", "ReplicationController"])


def is_recreated(view: View, consumer: Consumer) -> bool:
    """Whether a new pod is known to follow at no cost. A Job or a workflow engine may count the old one as failed."""
    owner = consumer.controller
    if owner and owner.kind == kinds.VM.name:
        return run_strategy(view, consumer) in ("Always", "RerunOnFailure")
    return owner is not None and owner.kind in _RECREATING_OWNERS


def run_strategy(view: View, consumer: Consumer) -> str:
    """Empty unless the consumer is a VM's VMI."""
    vm = view.vms.get(consumer.key)
    return vm.run_strategy if vm and consumer.controller and vm.uid == consumer.controller.uid else ""
