"""Delete the VMI of a `runStrategy: Once` VM whose launcher we deleted before it could start.

Such a VM leaves a failed VMI alone, but replaces a deleted one. `replace_stuck_pods` notes the launcher in the claim
before it deletes it, so this second delete is not lost when the binder stops between the two.
"""

from msgspec.structs import replace

from gpuhold.api.kubevirt import VMI
from gpuhold.rules.output.writes import delete
from gpuhold.rules.steps.shared.claim_writes import set_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write


def restart_once_vms(context: Context) -> Plan:
    for claim in context.claims:
        attachment = claim.status.attached_to
        if not (attachment and attachment.replaced_pod_uid):
            continue
        vmi = context.view.consumers.get(attachment.uid)
        if not isinstance(vmi, VMI) or vmi.deleted:
            continue
        launchers = [pod for pod in context.view.pods_of(vmi.uid) if pod.uid == attachment.replaced_pod_uid]
        if vmi.has_started or any(pod.node for pod in launchers):
            # The launcher reached its node before our delete did, so the VM has had its one run.
            status = replace(claim.status, attached_to=replace(attachment, replaced_pod_uid=None))
            return write(set_status(context, claim, status, "updated"))
        if all(pod.deleted for pod in launchers):
            return write(delete(vmi, "deleted VMI"))
    return NOTHING
