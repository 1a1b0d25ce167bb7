"""A real proxy, invoker and bus in a thread of their own, with scripted servers as instances."""

import asyncio
import contextlib
import itertools
import socket
import socketserver
import threading

import uvloop

from fissile.bus.bus import Bus, BusSettings
from fissile.model.instances import Instance
from fissile.model.plans import Revision, Route, Target
from fissile.router.instances.invoker import Invoker
from fissile.router.proxy.proxy import Proxy
from fissile.router.routes.table import RouteTable
from fissile.service import tasks
from tests.proxy.wire import Client, Message
from tests.support.waiting import eventually

ALL_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS")
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

_numbers = itertools.count()


def echo(call):
    body = call.read_body()
    call.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


def says(answer):
    def script(call):
        call.read_body()
        call.send(answer)

    return script


class Upstream(socketserver.ThreadingTCPServer):
    """Runs `script` for each call, once its head has arrived."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), None)
        self.script = script
        self.calls = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, connection, _):
        with contextlib.suppress(OSError, EOFError), connection.makefile("rb") as stream:
            while True:
                call = Message(connection, stream)
                self.calls.append(call)
                self.script(call)


class Function:
    def __init__(self, revision, upstream):
        self.revision = revision
        self.name = revision.name
        self.path = f"/{revision.name}"
        self.upstream = upstream
        self.calls = upstream.calls


class Rig:
    def __init__(self, nats_url, **options):
        self.plans = {}
        self.routes = RouteTable()
        self.loop_errors = []
        self._loop = uvloop.new_event_loop()
        self._loop.set_exception_handler(lambda _, context: self.loop_errors.append(context))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = contextlib.AsyncExitStack()
        self._clients = []
        self._upstreams = []
        self.run(self._start(nats_url, options))

    async def _start(self, nats_url, options):
        settings = BusSettings(nats_url=nats_url, name=f"router-{next(_numbers)}")
        self.bus = await self._stack.enter_async_context(Bus.connect(settings, own_parser=True))
        self.invoker = Invoker(self.bus, self.plans)
        self._stack.push_async_callback(tasks.stop, asyncio.create_task(self.invoker.run()))
        tls = options.pop("tls", None)
        self.proxy = Proxy(self.bus, self.invoker, self.routes, self.plans, **options)
        public, internal = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
        self.port, self.internal_port = public.getsockname()[1], internal.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        await self.proxy.start(public, internal, tls=tls)
        self._stack.push_async_callback(self.proxy.stop, 0)

    def begin(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work):
        return self.begin(work).result(60)

    def do(self, action):
        async def work():
            return action()

        return self.run(work())

    def function(self, script=echo, namespace="default", name=None, ready=True, **settings):
        """A function with one instance, and a route at its `path`."""
        name = name or f"f{next(_numbers)}"
        revision = Revision(id=f"r{next(_numbers)}", namespace=namespace, name=name, **settings)
        function = Function(revision, Upstream(script))
        self._upstreams.append(function.upstream)
        self.plans[revision.key] = revision
        self.route(function, function.path)
        if ready:
            self.start_instance(function)
        return function

    def start_instance(self, function):
        instance = Instance(
            id=f"i{next(_numbers)}",
            namespace=function.revision.namespace,
            environment="scripted",
            state="ready",
            address=f"127.0.0.1:{function.upstream.server_address[1]}",
            function=function.name,
            revision=function.revision.id,
        )
        self.run(self.bus.instances.put(instance.key, instance))
        eventually(lambda: instance.key in self.invoker.instances.items)

    def route(self, function, path, **fields):
        number = next(_numbers)
        target = Target(namespace=function.revision.namespace, name=function.name)
        usual = {"methods": ALL_METHODS, "target": target, "created": number, "uid": f"u{number}"}
        route = Route(namespace="default", name=f"route{number}", path=path, **usual | fields)
        self.do(lambda: self.routes.put(route))
        return route

    def waiting(self, function):
        target = Target(namespace=function.revision.namespace, name=function.name)
        return self.do(lambda: len(self.invoker.resolve(target).waiting))

    def connect(self, data=b"", port=None):
        client = Client(port or self.port)
        self._clients.append(client)
        client.send(data)
        return client

    def ask(self, method, target, *lines, body=None, port=None):
        """One request, on a connection of its own."""
        with Client(port or self.port) as client:
            client.send(request(method, target, *lines, body=body))
            return client.answer(method)

    def tidy(self):
        while self._clients:
            self._clients.pop().close()
        while self._upstreams:
            upstream = self._upstreams.pop()
            upstream.shutdown()
            upstream.server_close()
        errors, self.loop_errors[:] = self.loop_errors[:], []
        assert not errors

    def close(self):
        self.run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self.tidy()


def request(method, target, *lines, body=None):
    if not any(line.lower().startswith("host:") for line in lines):
        lines = ("Host: here.test", *lines)
    if body is not None:
        lines = (*lines, f"Content-Length: {len(body)}")
    head = "\r\n".join((f"{method} {target} HTTP/1.1", *lines, "", ""))
    return head.encode("latin-1") + (body or b"")
