import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils.manifests import DefinitionError, parse, unready

THING = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}


def test_text_lists_and_list_objects_are_flattened():
    text = "---\r\n---\r\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: a}\r\ndata: {day: 2030-01-01}\r\n"
    assert parse([text, [THING], {"kind": "List", "items": [THING]}]) == [
        THING | {"data": {"day": "2030-01-01"}},
        THING,
        THING,
    ]


@pytest.mark.parametrize(
    ("definition", "said"),
    [
        ("password: [s3cret", "not valid YAML at line 1"),
        ("claims.yaml", "file lookup"),
        (7, "must be an object"),
        ([THING, THING | {"metadata": None}], "Definition 2 needs metadata.name"),
    ],
)
def test_a_bad_definition_is_explained_and_not_quoted(definition, said):
    with pytest.raises(DefinitionError, match=said) as error:
        parse(definition)
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize(
    ("status", "ready"),
    [
        ({}, True),
        ({"observedGeneration": 1}, False),
        ({"updatedReplicas": 1}, False),
        ({"replicas": 3}, False),
        ({"availableReplicas": 1}, False),
    ],
)
def test_a_deployment_is_ready_when_only_new_pods_serve(status, ready):
    done = {"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2}
    deployment = {"kind": "Deployment", "metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": done | status}
    assert (unready(deployment) is None) == ready
