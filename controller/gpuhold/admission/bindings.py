"""The webhook for Bindings that are made by anyone but a scheduler of the whole cluster.

kubelet ignores a share that its node lacks, so binding a pod by hand would walk round the shares. A policy cannot tell,
because a Binding does not contain its pod.
"""

from gpuhold.admission.review import Admitted, DeniedError, Request
from gpuhold.api.meta import object_key
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


def admit_binding(view: View, config: Config, request: Request) -> Admitted:
    pod = view.pods.get(object_key(request.namespace, request.metadata.name))
    if pod and pod.shares:
        raise DeniedError(f"only the scheduler may place pod {pod.name}, which has {min(pod.shares)}; leave it to that")
    # The cache has no pod without GPUs, and no pod that was made a moment ago.
    return Admitted(request.object, provisional=pod is None)
