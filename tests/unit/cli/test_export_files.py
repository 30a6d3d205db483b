"""The file of an export: it is written whole or not at all, and read only if it is whole."""

import gzip
import io
import json
import random
import stat
from codecs import BOM_UTF8
from datetime import timedelta

import pytest

from gpuhold.api import kinds
from gpuhold.cli.backups.export_file import DECODERS, ExportReader, ExportWriter, writing
from gpuhold.cli.session import CommandError
from lab import objects
from lab.paper_cluster import START
from lab.paper_shares import on_demand_cluster

ODD_VALUES = 300
TEXTS = ("", "plain", 'a "quote" and a \\', "two\nlines\r\n", "\u2028 żółć 雲 \ufeff", '{"sha256": "0"}')


def some_objects(chance):
    makers = (
        objects.namespace,
        objects.gpu_class,
        lambda name: objects.gpu_budget(name, {"total": 3}),
        lambda name: objects.gpu_claim(name, "l40s", chance.randint(1, 8)),
        lambda name: objects.gpu_reservation(name, "l40s", duration="1d"),
    )
    bodies = [chance.choice(makers)(f"o{number}") for number in range(chance.randint(0, 6))]
    for body in bodies:
        body["metadata"]["annotations"] = {"note": chance.choice(TEXTS)}
    return bodies


def exported(bodies):
    file = io.BytesIO()
    writer = ExportWriter(file, START)
    for body in bodies:
        writer.add(body)
    writer.finish()
    return file.getvalue()


def imported(data):
    reader = ExportReader(io.BytesIO(data), "f", io.BytesIO())
    assert reader.exported_at == START
    return [
        json.loads(reader.read(each)) for each in sorted(each for kind in DECODERS for each in reader.positions[kind])
    ]


def damaged(chance, data):
    at, lines = chance.randrange(len(data)), data.splitlines(keepends=True)
    line = chance.randrange(len(lines))
    return chance.choice(
        [
            data[:at],
            data[at:],
            data[:at] + chance.randbytes(1) + data[at + 1 :],
            data[:at] + chance.randbytes(chance.randint(1, 9)) + data[at:],
            data[:at] + data[at + chance.randint(1, 99) :],
            b"".join(lines[:line] + lines[line + 1 :]),
            b"".join(lines[: line + 1] + lines[line:]),
            b"".join(chance.sample(lines, len(lines))),
            data + data,
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_file_gives_back_exactly_what_was_exported_or_an_error(seed):
    chance, refused = random.Random(seed), 0
    for _ in range(20):
        bodies = some_objects(chance)
        data = exported(bodies)
        for copy in (data, data.rstrip(), data + b"\n\n", BOM_UTF8 + data.replace(b"\n", b"\r\n")):
            assert imported(copy) == bodies
        for _ in range(20):
            try:
                assert imported(damaged(chance, data)) == bodies
            except CommandError:
                refused += 1
    assert refused > 350


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(inner)


def test_an_odd_value_under_a_right_checksum_is_read_or_named():
    cluster = on_demand_cluster(objects.gpu_budget("all", {"total": 9}), objects.gpu_reservation("team", "l40s"))
    cluster.add(objects.gpu_claim("c", "l40s", duration="1h"), objects.gpu_claim("d", "l40s", duration="1d"))
    cluster.wait(timedelta(hours=2))
    bodies = [{"apiVersion": kind.api_version} | each for kind in DECODERS for each in cluster.all(kind.name)]
    odd = (
        None,
        True,
        -1,
        2**70,
        1.5,
        "",
        "x",
        "9" * 30,
        "0001-01-01T00:00:00+23:00",
        "2026-01-01T00:00:00",
        [],
        {},
        [1],
    )
    chance, refused = random.Random(0), 0
    for _ in range(ODD_VALUES):
        body = json.loads(json.dumps(chance.choice(bodies)))
        parent, key = chance.choice(list(places(body)))
        parent[key] = chance.choice(odd)
        try:
            assert imported(exported([body])) == [body]
        except CommandError:
            refused += 1
    assert ODD_VALUES / 2 < refused < ODD_VALUES


def test_a_foreign_stream_is_refused_at_its_first_line():
    source = io.BytesIO(b"y\n" * 1000)
    with pytest.raises(CommandError, match="not a file that"):
        ExportReader(source, "f", io.BytesIO())
    assert source.tell() == 2


WHOLE = exported([objects.gpu_claim("c", "l40s", 2), objects.gpu_class("l40s")])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(b"", "not a file that 'kubectl gpu export' wrote", id="empty"),
        pytest.param(b"apiVersion: v1\nkind: List\n", "not a file that", id="yaml"),
        pytest.param(b'{"format": "other", "version": 9}', "not a file that", id="foreign"),
        pytest.param(gzip.compress(WHOLE), "If it is compressed", id="gzip"),
        pytest.param(WHOLE.decode().encode("utf-16"), "in UTF-16", id="utf-16"),
        pytest.param(b'{"a":' + b"[" * 100_000, "not a file that", id="nested"),
        pytest.param(b'{"format": "gpuhold-export", "version": 2}', "format version 2, and this", id="newer"),
        pytest.param(WHOLE[:-150], "is cut short", id="cut in a line"),
        pytest.param(WHOLE[: WHOLE.rindex(b'{"objects')], "is cut short", id="cut between lines"),
        pytest.param(WHOLE.replace(b'"count":2', b'"count":8'), "checksum is wrong", id="edited"),
        pytest.param(WHOLE.replace(b'"count":2', b'"count":[]'), "damaged in line 2", id="wrong type"),
        pytest.param(exported([objects.pod("p")]), "an export has no such kind", id="a pod"),
        pytest.param(WHOLE + WHOLE, "goes on after its end in line 4", id="two exports"),
    ],
)
def test_what_is_wrong_with_a_file_is_named(data, cause):
    with pytest.raises(CommandError, match=cause):
        imported(data)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_export_that_fails_leaves_the_earlier_one_and_nothing_else(tmp_path, failure):
    path = tmp_path / "export"
    with writing(path, START) as writer:
        writer.add(objects.gpu_class("l40s"))

    def fail():
        with writing(path, START) as writer:
            writer.add(objects.namespace("acme"))
            raise failure

    with pytest.raises((KeyboardInterrupt, CommandError)):
        fail()
    assert (list(tmp_path.iterdir()), stat.S_IMODE(path.stat().st_mode)) == ([path], 0o600)
    assert [each["kind"] for each in imported(path.read_bytes())] == [kinds.CLASS.name]


@pytest.mark.parametrize(("name", "cause"), [(".", "not a regular file"), ("no/such", "No such file or directory")])
def test_a_place_that_takes_no_file_is_refused(tmp_path, name, cause):
    with pytest.raises(CommandError, match=cause), writing(tmp_path / name, START):
        pass
