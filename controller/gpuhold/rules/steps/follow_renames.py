"""A hold takes its class's new resource name once its node has room under that name."""

from msgspec.structs import replace

from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.steps.shared.claim_writes import set_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write
from gpuhold.rules.steps.shared.queue_key import queue_key


def follow_renames(context: Context) -> Plan:
    trial, writes = Trial(context.view), []
    for claim in context.holding_claims:
        gpu_class = context.view.classes.get(claim.class_name)
        if not gpu_class or gpu_class.resource == claim.resource:
            continue
        if claim.on_demand:
            continue  # Its pod has the free share of the old name, so the new name's share must not offer its units.
        if context.view.serving.other_hardware(claim.node, gpu_class, gpu_class.resource):
            continue
        if trial.room(claim.node, gpu_class.resource) >= claim.count:
            trial.place(claim, claim.node)
            writes.append(
                set_status(context, claim, replace(claim.status, resource_name=gpu_class.resource), "renamed")
            )
    return write(*writes, key=queue_key(context.view, context.holding_claims)) if writes else NOTHING
