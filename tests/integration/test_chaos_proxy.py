"""The chaos run may only do to a binder what a real API server or network can."""

import json

import urllib3

from chaos.proxy import EventLoop, Proxy, Trap, Watch, is_watch
from lab.binder import NAMESPACE, SERVICE_ACCOUNT
from lab.objects import pod


def test_a_rewound_watch_gets_a_410_or_the_present_and_never_the_past(installed, api):
    api.create(pod("p"))
    api.delete("Pod", "p", gracePeriodSeconds=0)
    version = api.create(pod("p"))["metadata"]["resourceVersion"]
    token = {"Authorization": f"Bearer {installed.token(NAMESPACE, SERVICE_ACCOUNT)}"}

    def events():
        query = f"watch=true&timeoutSeconds=1&resourceVersion={version}"
        with urllib3.PoolManager(ca_certs=str(installed.authority.certificate)) as pool:
            reply = pool.request("GET", f"{proxy.url}/api/v1/pods?{query}", headers=token)
        return [(each["type"], each["object"].get("code")) for each in map(json.loads, reply.data.splitlines())]

    with EventLoop() as loop, Proxy(installed, loop) as proxy:
        proxy.traps.append(Trap(is_watch, lambda _, request: proxy.rewind(Watch(request)), seconds=600))
        assert events() == []
        installed.restart(installed.apiserver)
        assert events() == [("ERROR", 410)]
