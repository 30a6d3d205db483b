"""What the admission policies read, and its copy for Cozystack."""

from gpuhold.api import kinds, names
from gpuhold.api.meta import object_key
from gpuhold.rules.policy import Policy
from gpuhold.rules.store import Store
from gpuhold.rules.writes import Write, create, patch


def keep_settings(store: Store, policy: Policy) -> list[Write]:
    values = {
        "rawResourceNames": policy.raw_requests,
        "resourceNames": ",".join(sorted(store.gpu_resource_names(policy.resource_names))),
    }
    writes = []
    for kind, namespace, name, field, wanted in (
        (kinds.SETTINGS, "", names.SETTINGS_NAME, "spec", values | {"term": policy.term}),
        (kinds.CONFIG_MAP, policy.namespace, names.SETTINGS_COPY_NAME, "data", values),
    ):
        found = store.objects[kind].get(object_key(namespace, name))
        if not found:
            metadata = {"name": name, "namespace": namespace, "labels": names.OWN_LABELS}
            writes.append(create(kind, metadata, {field: wanted}, "created settings"))
        elif not wanted.items() <= found.values.items():
            writes.append(patch(found, {field: wanted}, "updated settings"))
    return writes
