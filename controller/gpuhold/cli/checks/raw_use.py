"""The doctor's checks of workloads that ask for GPUs without a claim, also those that have no pod just now."""

from collections.abc import Collection, Iterator

from gpuhold.api import names
from gpuhold.api.pods import Pod
from gpuhold.api.references import Reference
from gpuhold.cli.checks.findings import RUN_CATALOG, RUN_INSTALL, Finding, Level, Problem, findings_of
from gpuhold.cli.checks.policies import exempt_namespaces
from gpuhold.cli.checks.templates import Template, unmodified_templates
from gpuhold.cli.output import some
from gpuhold.cli.session import Session
from gpuhold.cli.views.claims import workload_of
from gpuhold.cli.views.occupancy import gpu_names
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.claimed import UnusableError, find_claimed
from gpuhold.rules.fit.spot import check_spot
from gpuhold.rules.fit.unmodified_pods import Wish, choose_class, choose_reservations

_NODE_NAME = (
    "only the scheduler may place a pod with GPUs; replace nodeName with the nodeSelector kubernetes.io/hostname"
)


async def check_raw_use(session: Session, view: View) -> list[Finding]:
    exempt = await exempt_namespaces(session)
    templates = [each async for each in unmodified_templates(session, gpu_names(view))]
    raw, refused = raw_use_problems(view, templates, exempt), refusal_problems(view, templates, exempt)
    return [
        *findings_of("raw-use", raw, "no workload outside the exempt namespaces uses GPUs unmetered"),
        *findings_of("workloads", refused, "none would be refused a reservation or a class"),
    ]


def raw_use_problems(view: View, templates: Collection[Template], exempt: Collection[str]) -> Iterator[Problem]:
    gpus, mode = gpu_names(view), view.cluster_settings.raw_requests
    everyone = {f"{pod.namespace}/{workload_of(pod)}" for pod in view.pods.values() if _is_raw(pod, gpus)}
    if mode != names.ON_DEMAND:
        everyone.update(each.name for each in templates if _stays_raw(view, each))
    users = tuple(sorted(name for name in everyone if name.partition("/")[0] not in exempt))
    if users and mode == names.ON_DEMAND:
        message = f"older than on-demand mode, so unmetered, and may be using held GPUs: {some(users)}"
        yield Problem(Level.WARNING, message, "restart each pod or VM; its manifest needs no change", users)
    elif users:
        risk = "refused at their next start" if mode == names.FORBIDDEN else "refused once raw requests are forbidden"
        fix = (
            f"set binder_raw_resource_names to {names.ON_DEMAND}, {RUN_INSTALL} and restart them. Or, "
            f"in each pod or template, replace the GPU request with the label {names.REFERENCE_LABEL}=true and the "
            f"annotation {names.CLAIMS_ANNOTATION}. Its value is the name of a claim that you order, or for replicas "
            '[{"claimTemplate": {"className": "CLASS", "count": 1}}]'
        )
        yield Problem(Level.WARNING, f"without a claim, so unmetered, and {risk}: {some(users)}", fix, users)


def refusal_problems(view: View, templates: Collection[Template], exempt: Collection[str]) -> Iterator[Problem]:
    """In the other modes it looks ahead, so that the move to on-demand stops no workload."""
    refused: dict[tuple[str, str], list[str]] = {}
    for template in templates:
        if template.wish.namespace in exempt:
            continue
        risk = "refused at their next start"
        try:
            drawn = choose_reservations(view, template.wish).by_resource
            if view.cluster_settings.raw_requests != names.ON_DEMAND:
                risk = "refused once the cluster is in on-demand mode"
            _check_on_demand(view, template.wish, [name for name in template.wish.units if name not in drawn])
            if template.has_node_name:
                raise UnusableError(_NODE_NAME)
        except UnusableError as error:
            refused.setdefault((risk, str(error)), []).append(template.name)
    for (risk, refusal), workloads in sorted(refused.items()):
        cause, _, fix = refusal.partition("; ")
        yield Problem(Level.WARNING, f"{risk} ({cause}): {some(workloads)}", fix, tuple(sorted(workloads)))


def _check_on_demand(view: View, wish: Wish, resources: list[str]) -> None:
    """As the webhook does."""
    templates = [Reference(class_name=_class_of(view, wish, each), units=wish.units[each]) for each in resources]
    find_claimed(view, wish.namespace, templates)
    if wish.spot:
        check_spot(view, wish.namespace, wish.labels, [view.classes[each.class_name] for each in templates])


def _class_of(view: View, wish: Wish, resource: str) -> str:
    """The webhook's advice is for tenants, so this adds what an administrator can do."""
    offering = view.serving.classes_by_resource.get(resource)
    if not offering:
        raise UnusableError(
            f"no GPUClass sells {resource}; add a class for it to catalog_classes and {RUN_CATALOG}, "
            f"or add the namespace to binder_exempt_namespaces and {RUN_INSTALL}"
        )
    try:
        return choose_class(view, wish, resource).name
    except UnusableError as error:
        # Only a choice between several classes is final.
        if error.provisional or any(each.spec.default for each in offering.values()):
            raise
        raise UnusableError(f"{error}; or set spec.default to true in one of these GPUClasses") from None


def _is_raw(pod: Pod, gpus: set[str]) -> bool:
    if pod.finished or pod.references or pod.vmi_uid:
        return False
    return any(user == pod.uid and resource in gpus for user, resource, _ in pod.requests_by_user())


def _stays_raw(view: View, template: Template) -> bool:
    wish = template.wish._replace(spot=False)  # Only on-demand mode has spot.
    try:
        return template.has_node_name or len(choose_reservations(view, wish).by_resource) < len(wish.units)
    except UnusableError:
        return False  # It does not start at all, as the other check says.
