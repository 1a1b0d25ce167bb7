import threading
from urllib.parse import urlsplit

from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.topics import topic_stream
from tests.proxy.rig import OK, request
from tests.support.waiting import eventually


def test_function_publishes_until_its_call_ends_even_while_the_router_drains(own_rig):
    rig, done = own_rig(), threading.Event()
    function = rig.function(lambda call: done.wait(30) and call.send(OK), publishes=("orders",))
    caller = rig.connect(request("GET", function.path))
    url = urlsplit(eventually(lambda: function.calls)[0]["X-Fissile-Publish-Url"])
    assert url.hostname == "127.0.0.1"
    assert rig.ask("POST", f"{url.path}/orders").status == 404
    drained = rig.begin(rig.proxy.drain(100))
    eventually(lambda: rig.proxy.callers.draining)

    def publish(topic, method="POST", body=b""):
        return rig.ask(method, f"{url.path}/{topic}", "X-Kind: new", body=body, port=url.port)

    body = b"\0\xff" * 100_000
    assert publish("orders", body=body).status == 202
    envelopes = EnvelopeStore(rig.bus)
    event = envelopes.unpack(rig.run(envelopes.fetch(topic_stream("orders"), {"seq": 1})))
    assert (event.body, event.headers["X-Kind"]) == (body, "new")

    undeclared = publish("other")
    assert undeclared.status == 403
    assert b"--publishes other" in undeclared.body
    assert [publish(topic).status for topic in ("a%20b", "")] == [400, 404]
    assert publish("orders", "GET").status == 405

    done.set()
    assert caller.answer().body == b"ok"
    drained.result(30)
    assert publish("orders").status == 404
