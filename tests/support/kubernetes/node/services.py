"""Stands in for kube-proxy and DNS, by the cluster's real Services and EndpointSlices."""

import asyncio
import random
import socket
import struct
from contextlib import suppress

from tests.support.kubernetes.node import ADDRESS

DNS_ADDRESS = "10.96.0.10"
DOMAIN = "svc.cluster.local"

_serving = set()


async def relay(host, port, connect):
    """Joins each connection that it accepts to the one that `connect` opens."""

    async def serve(reader, writer):
        # asyncio would collect a task whose connection is half closed.
        _serving.add(task := asyncio.current_task())
        task.add_done_callback(_serving.discard)
        with suppress(OSError):
            far_reader, far_writer = await connect()
            try:
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
            finally:
                far_writer.close()
        writer.close()

    return await asyncio.start_server(serve, host, port, backlog=1024)


async def _copy(reader, writer):
    # uvloop raises RuntimeError on a closed transport.
    with suppress(RuntimeError):
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()
        writer.write_eof()


class Services:
    def __init__(self):
        self._services = {}
        self._slices = {}
        self._relays = {}

    def on_service(self, service, gone):
        key = service["metadata"]["namespace"], service["metadata"]["name"]
        self._services[key] = service["spec"]
        if gone:
            del self._services[key]
        wanted = set(self._listeners())
        for listener in self._relays.keys() - wanted:
            self._relays.pop(listener).add_done_callback(lambda task: task.result().close())
        for listener in wanted - self._relays.keys():
            self._relays[listener] = asyncio.create_task(self._relay(*listener))

    def on_slice(self, endpoints, gone):
        self._slices[endpoints["metadata"]["uid"]] = endpoints
        if gone:
            del self._slices[endpoints["metadata"]["uid"]]

    def resolve(self, name):
        if not name.endswith(f".{DOMAIN}") or name.count(".") < 4:
            return []
        *host, service, namespace = name.removesuffix(f".{DOMAIN}").split(".")
        spec = self._services.get((namespace, service))
        if not spec:
            return []
        if spec["type"] == "ExternalName":
            return [] if host else self.resolve(spec["externalName"])
        if spec.get("clusterIP", "None") != "None":
            return [] if host else [spec["clusterIP"]]
        ready = self._ready((namespace, service))
        return [one["addresses"][0] for one, _ in ready if host in ([], [one.get("hostname")])]

    def _listeners(self):
        for key, spec in self._services.items():
            if key == ("default", "kubernetes") or spec.get("clusterIP", "None") == "None":
                continue
            for port in spec["ports"]:
                yield spec["clusterIP"], port["port"], key, port.get("name", "")
                if "nodePort" in port:
                    yield ADDRESS, port["nodePort"], key, port.get("name", "")

    async def _relay(self, host, port, key, port_name):
        async def connect():
            targets = [
                (endpoint["addresses"][0], one["port"])
                for endpoint, ports in self._ready(key)
                for one in ports
                if one.get("name", "") == port_name
            ]
            if not targets:
                raise ConnectionRefusedError
            return await asyncio.open_connection(*random.choice(targets))

        return await relay(host, port, connect)

    def _ready(self, key):
        for found in self._slices.values():
            metadata = found["metadata"]
            if (metadata["namespace"], metadata["labels"]["kubernetes.io/service-name"]) == key:
                for endpoint in found.get("endpoints") or ():
                    if endpoint["conditions"].get("ready"):
                        yield endpoint, found.get("ports") or ()


class Dns(asyncio.DatagramProtocol):
    def __init__(self, services):
        self._services = services

    def connection_made(self, transport):
        self._transport = transport

    def datagram_received(self, query, sender):
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode().lower())
            at += length + 1
        addresses = self._services.resolve(".".join(labels))
        wants_ipv4 = query[at + 1 : at + 3] == b"\0\1"
        record = struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4)
        answers = [record + socket.inet_aton(one) for one in addresses if wants_ipv4]
        head = struct.pack("!HHHHH", 0x8580 if addresses else 0x8583, 1, len(answers), 0, 0)
        self._transport.sendto(query[:2] + head + query[12 : at + 5] + b"".join(answers), sender)
