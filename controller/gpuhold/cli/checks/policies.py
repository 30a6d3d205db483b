"""The doctor's check of the admission policies and their bindings."""

from collections.abc import Iterator, Mapping

from msgspec.json import decode

from gpuhold.api import kinds
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import Metadata, Wire
from gpuhold.api.scheduling import LabelSelector
from gpuhold.cli.checks.findings import RUN_INSTALL, RUN_ONBOARD, Finding, Level, Problem, findings_of
from gpuhold.cli.output import some
from gpuhold.cli.session import Session
from gpuhold.kube.reflector import header_of

_ADMISSION = kinds.WEBHOOKS.api_version
_POLICY = Kind("ValidatingAdmissionPolicy", _ADMISSION, "validatingadmissionpolicies")
_BINDING = Kind("ValidatingAdmissionPolicyBinding", _ADMISSION, "validatingadmissionpolicybindings")
_ROLE_BINDING = Kind("ClusterRoleBinding", "rbac.authorization.k8s.io/v1", "clusterrolebindings")

_RAW_REQUESTS = "gpuhold-raw-requests"
_WITH_ONE_BINDING = (
    "gpuhold-claims",
    "gpuhold-consumer-changes",
    "gpuhold-pod-bindings",
    "gpuhold-system-namespaces",
    "gpuhold-waking-vms",
    "gpuhold-reservations",
    "gpuhold-blocks",
    "gpuhold-accounts",
    "gpuhold-node-shares",
    "gpuhold-node-fence",
    _RAW_REQUESTS,
)
# By binding: its policy.
_BINDER_POLICIES = {
    **{name: name for name in _WITH_ONE_BINDING},
    **{f"gpuhold-new-consumers{part}": "gpuhold-new-consumers" for part in ("", "-unlabelled")},
    **{f"gpuhold-leader-fence-{part}": "gpuhold-leader-fence" for part in ("objects", "pods")},
}
_HOST_POLICIES = {"gpuhold-own-gpunode": "gpuhold-own-gpunode"}
_HOST_GRANTS = ("gpuhold:gpunode-writer:kubelets", "gpuhold:gpunode-writer:daemonset")


class _Resources(Wire, frozen=True):
    namespace_selector: LabelSelector = LabelSelector()


class _BindingSpec(Wire, frozen=True):
    policy_name: str = ""
    validation_actions: tuple[str, ...] = ()
    match_resources: _Resources = _Resources()


class _Binding(Wire, frozen=True):
    metadata: Metadata
    spec: _BindingSpec = _BindingSpec()


async def check_policies(session: Session) -> list[Finding]:
    policies = {header_of(raw).name async for raw in session.items(_POLICY)}
    listed = [decode(raw, type=_Binding) async for raw in session.items(_BINDING)]
    bindings = {each.metadata.name: each.spec for each in listed}
    groups = [(_BINDER_POLICIES, "tenants or the binder can do more than they should", RUN_INSTALL)]
    # The hosts' policy only confines a right, which a cluster without agents does not grant.
    if any([await session.named(_ROLE_BINDING, name) for name in _HOST_GRANTS]):
        groups.append((_HOST_POLICIES, "any host may write another's GPUNode", RUN_ONBOARD))
    problems = []
    for wanted, risk, rerun in groups:
        if gaps := dict(_gaps(wanted, policies, bindings)):
            message = f"{risk}: {some(f'{name} {gap}' for name, gap in gaps.items())}"
            # An apply adds to a binding's actions, and the API server refuses Deny beside Warn.
            if edited := [name for name in wanted if name in bindings and f"binding/{name}" in gaps]:
                fix = f"run 'kubectl delete {_BINDING.name.lower()} {' '.join(edited)}', then {rerun}"
            else:
                fix = rerun
            problems.append(Problem(Level.FAULT, message, fix, tuple(sorted(gaps))))
    count = sum(len(set(wanted.values())) for wanted, _, _ in groups)
    return findings_of("policies", problems, f"all {count} are installed and bound")


async def exempt_namespaces(session: Session) -> set[str]:
    """Those where raw requests are always allowed."""
    found = [decode(raw, type=_Binding) for raw in await session.named(_BINDING, _RAW_REQUESTS)]
    rules = (rule for each in found for rule in each.spec.match_resources.namespace_selector.match_expressions)
    return {name for rule in rules if rule.operator == "NotIn" for name in rule.values}


def _gaps(
    wanted: Mapping[str, str], policies: set[str], bindings: Mapping[str, _BindingSpec]
) -> Iterator[tuple[str, str]]:
    for name, policy in wanted.items():
        if policy not in policies:
            yield f"policy/{policy}", "is missing"
        if name not in bindings:
            yield f"binding/{name}", "is missing"
        elif bindings[name].policy_name != policy or "Deny" not in bindings[name].validation_actions:
            yield f"binding/{name}", "does not enforce its policy"
