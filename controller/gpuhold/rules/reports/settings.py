"""What the admission policies read, and its copy for Cozystack."""

from collections.abc import Iterator

from gpuhold.api import kinds, names
from gpuhold.api.meta import ObjectRef, object_key
from gpuhold.rules.config import Config
from gpuhold.rules.output.writes import Write, create, patch
from gpuhold.rules.reports.context import ReportContext


def term_values(config: Config) -> dict[str, str | None]:
    """The webhooks add shares only while the two are equal."""
    return {"term": config.term, "sharesTerm": config.term if config.publish_shares else None}


def report_settings(context: ReportContext, _: str) -> Iterator[Write]:
    view, config = context.view, context.config
    values = {
        "rawResourceNames": config.raw_requests,
        "resourceNames": ",".join(sorted(view.gpu_resource_names(config.resource_names))),
    }
    # For `kubectl gpu`, which cannot see the binder's flags. None removes the key.
    state = {"enabled": None if config.enabled else "false"} | term_values(config)
    for kind, namespace, name, field, wanted in (
        (kinds.SETTINGS, "", names.SETTINGS_NAME, "spec", values | state),
        (kinds.CONFIG_MAP, config.namespace, names.SETTINGS_COPY_NAME, "data", values),
    ):
        found = view.get(ObjectRef(kind, object_key(namespace, name)))
        if not found:
            metadata = {"name": name, "namespace": namespace, "labels": names.OWN_LABELS}
            present = {key: value for key, value in wanted.items() if value is not None}
            yield create(kind, metadata, {field: present}, "created settings")
        elif any(found.values.get(key) != value for key, value in wanted.items()):
            yield patch(found, {field: wanted}, "updated settings")
