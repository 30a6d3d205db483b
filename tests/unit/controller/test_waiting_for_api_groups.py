"""One request asks for all the API groups that a cluster lacks."""

import asyncio
from types import SimpleNamespace

import pytest
from msgspec.json import encode

from gpuhold.api import kinds
from gpuhold.kube import discovery
from gpuhold.kube.errors import ApiError

VMIS, VMS, RELEASES = kinds.VMI.path(), kinds.VM.path(), kinds.HELM_RELEASE.path()


def groups(*names):
    return encode({"groups": [{"name": each} for each in ("apps", *names)]})


@pytest.fixture
def rounds_until(monkeypatch):
    """For each path: how many requests had been sent when its wait ended. The answers come one for each round."""

    async def run(paths, *answers):
        sent, clock = [], [0]

        async def request(*call, **_):
            sent.append(call)
            if isinstance(answer := answers[len(sent) - 1], Exception):
                raise answer
            return answer

        async def sleep(seconds):
            end = clock[0] + seconds
            await asyncio.sleep(0)
            clock[0] = end

        async def wait(path):
            await shared.wait_for(path)
            return len(sent)

        monkeypatch.setattr(discovery, "asyncio", SimpleNamespace(sleep=sleep, Lock=asyncio.Lock))
        monkeypatch.setattr(discovery, "time", SimpleNamespace(monotonic=lambda: clock[0]))
        shared = discovery.Discovery(SimpleNamespace(request=request))
        return await asyncio.gather(*map(wait, paths))

    return run


async def test_kinds_share_a_request_and_each_waits_for_its_own_group(rounds_until):
    answers = groups(), groups("kubevirt.io"), groups("kubevirt.io", "helm.toolkit.fluxcd.io")
    assert await rounds_until([VMIS, VMS, RELEASES], *answers) == [2, 2, 3]


@pytest.mark.parametrize("failure", [ApiError(503, ""), ApiError(403, ""), b"<html>"])
async def test_without_an_answer_the_kind_itself_is_asked_for(rounds_until, failure):
    assert await rounds_until([VMIS], groups(), failure) == [2]


async def test_the_core_group_is_never_waited_for(rounds_until):
    assert await rounds_until([kinds.POD.path()], groups()) == [1]
