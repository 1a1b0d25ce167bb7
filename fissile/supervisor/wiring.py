"""Decides which processes `fissile up` runs, and what each is told."""

import json
import os
import sys

from fissile.home import BUS_URL_FILE
from fissile.service.isolation import IsolationSettings
from fissile.service.listening import join_address
from fissile.service.machine import usable_cores
from fissile.service.watchdog import WatchdogSettings
from fissile.supervisor import nats_config
from fissile.supervisor.catalog import SHARE_A_PROCESS
from fissile.supervisor.exposure import copy_tls, public_address
from fissile.supervisor.folder import DataFolder, write_private
from fissile.supervisor.nats_program import NatsProgram
from fissile.supervisor.options import Options
from fissile.supervisor.outside_bus import without_credentials
from fissile.supervisor.plan import Plan, Program, Stage
from fissile.supervisor.ports import Ports
from fissile.supervisor.settings import read_settings

# -P: a file in the user's current folder must not stand in for a module of ours.
PYTHON = (sys.executable, "-P", "-m")

# Our own server may spend long on reading a large store. An outside one is already up.
_OWN_BUS_TIMEOUT = 3600
_OUTSIDE_BUS_TIMEOUT = 10


def make_plan(options: Options, folder: DataFolder, ports: Ports, nats: NatsProgram | None) -> Plan:
    inherited = {name: value for name, value in os.environ.items() if name != "FISSILE_TOKEN"}
    # Whatever the locale, the names in a package may be in any script.
    inherited["PYTHONUTF8"] = "1"
    identity, credentials, run_dir = folder.identity(), folder.credentials(), folder.make_run_dir()
    tls = copy_tls(options, run_dir)
    bus_tls = tls if options.nats_host else None
    scheme = "https" if tls else "http"
    router_url = f"{scheme}://{public_address(options, options.router_host, ports.router)}"
    serving = {"tls_cert": tls and tls.cert, "tls_key": tls and tls.key}
    programs = []
    if nats and ports.nats:
        public = public_address(options, options.nats_host, ports.nats)
        bus_url = nats_config.platform_url(credentials, ports.nats.address, bool(bus_tls))
        publishers_url = nats_config.publishers_url(credentials, public, bool(bus_tls))
        bound = join_address(ports.nats.host, ports.nats.number)
        config = nats_config.render(credentials, bound, nats.version, options.fsync)
        write_private(folder.nats_config, config)
        command = [nats.path, "--config", str(folder.nats_config), "--store_dir", str(folder.bus)]
        if bus_tls:
            command += ["--tls", "--tlscert", str(bus_tls.cert), "--tlskey", str(bus_tls.key)]
        programs.append(Program("nats", Stage.BUS, command, inherited | _named(run_dir=run_dir)))
    else:
        bus_url = options.nats_url or ""
        publishers_url = inherited.get("FISSILE_PUBLISHERS_URL") or without_credentials(bus_url)
    write_private(run_dir / BUS_URL_FILE, bus_url)
    chosen = read_settings(IsolationSettings, inherited).hidden_paths
    hidden = json.dumps([str(path) for path in (*folder.private_paths(), run_dir, *chosen)])
    shared = (
        _named(connect_timeout=_OWN_BUS_TIMEOUT if nats else _OUTSIDE_BUS_TIMEOUT)
        | inherited
        | _named(nats_url=bus_url, replicas=options.replicas, data_dir=folder.work, run_dir=run_dir)
        | _named(internal_url=ports.internal.url, nats_pinned_cert=bus_tls and bus_tls.cert)
        | _named(hidden_paths=hidden, heartbeats=True)
    )

    def add(name: str, stage: Stage, roles: tuple[str, ...], **settings: object) -> None:
        variables = shared | _named(name=f"{name}-{identity}", **settings)
        descriptors = tuple(int(str(fd)) for key, fd in settings.items() if key.endswith("_fd"))
        command = [*PYTHON, "fissile", "run", *roles]
        programs.append(Program(name, stage, command, variables, descriptors, roles))

    add(
        "controller",
        Stage.COMPONENTS,
        # Here the executor keeps the logs, so a logger has only InfluxDB to do.
        (*SHARE_A_PROCESS, "logger") if inherited.get("FISSILE_INFLUXDB_URL") else SHARE_A_PROCESS,
        api_host=ports.api.host,
        api_port=ports.api.number,
        api_fd=ports.api.listener.fileno(),
        token=folder.token(os.environ.get("FISSILE_TOKEN")),
        publishers_url=publishers_url,
        api_url=f"{scheme}://{public_address(options, options.api_host, ports.api)}",
        **serving,
        bus_dir=folder.bus if nats else None,
        kubeconfig=options.kubeconfig,
        kube_context=options.kube_context,
        watch_cluster=options.watch_cluster,
        watch_secrets=options.watch_secrets,
    )
    add("executor", Stage.COMPONENTS, ("executor",), max_instances=options.max_instances)
    for worker in range(options.router_workers or max(usable_cores() // 2, 1)):
        add(
            f"router-{worker}",
            Stage.ROUTERS,
            ("router",),
            router_host=ports.router.host,
            router_port=ports.router.number,
            router_fd=ports.router.listener.fileno(),
            internal_port=ports.internal.number,
            internal_fd=ports.internal.listener.fileno(),
            router_grace=options.router_grace,
            public_url=inherited.get("FISSILE_PUBLIC_URL") or router_url,
            **serving,
            public_function_urls=options.public_function_urls,
            auth=options.auth,
            auth_username=options.auth_username,
            jwt_expiry_time=options.jwt_expiry_time,
        )
    urls = {
        "router": router_url,
        "api": f"{scheme}://{ports.api.address}",
        "internal": ports.internal.url,
    }
    if tls:
        urls["certificate"] = str(tls.cert)
    urls["nats"] = publishers_url
    hang_timeout = read_settings(WatchdogSettings, inherited).hang_timeout
    return Plan(folder.path, run_dir, urls, shared, programs, options.router_grace, hang_timeout)


def _named(**settings: object) -> dict[str, str]:
    given = {name: value for name, value in settings.items() if value is not None}
    return {f"FISSILE_{name.upper()}": str(value) for name, value in given.items()}
