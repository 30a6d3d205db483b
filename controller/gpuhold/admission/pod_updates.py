"""The webhook for changes to a consumer pod, which lets its manifest be applied again.

`kubectl apply` replaces a pod's node affinity terms and tolerations whole. That would drop the pin and the classes'
tolerations, and the API server allows neither. Any other change to them is left for it to refuse.
"""

from msgspec import to_builtins
from msgspec.json import encode

from gpuhold.admission.pod_spec import REQUIRED_AFFINITY, node_terms, without_pin
from gpuhold.admission.review import Admitted, Json, Request, copied, section
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


def admit_pod_update(view: View, config: Config, request: Request) -> Admitted:
    pod = copied(request.object)
    spec, old_spec = section(pod, "spec"), request.old_object.get("spec", {})
    _keep_pin(spec, old_spec)
    _keep_tolerations(view, spec, old_spec)
    return Admitted(pod)


def _keep_pin(spec: Json, old_spec: Json) -> None:
    terms, old_terms = node_terms(spec), node_terms(old_spec)
    if terms and terms == [without_pin(term) for term in old_terms]:
        section(spec, *REQUIRED_AFFINITY)["nodeSelectorTerms"] = old_terms


def _keep_tolerations(view: View, spec: Json, old_spec: Json) -> None:
    tolerations, old_tolerations = spec.get("tolerations") or [], old_spec.get("tolerations") or []
    of_classes = {_identity(to_builtins(each)) for found in view.classes.values() for each in found.spec.tolerations}
    new, old = set(map(_identity, tolerations)), set(map(_identity, old_tolerations))
    dropped = (old - new) & of_classes
    if dropped and new | dropped == old:
        # In the old order, so that nothing is written.
        spec["tolerations"] = old_tolerations
    elif dropped:
        spec["tolerations"] = tolerations + [each for each in old_tolerations if _identity(each) in dropped]


def _identity(toleration: Json) -> bytes:
    return encode(toleration, order="sorted")
