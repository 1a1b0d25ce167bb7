"""Pod specs and Deployments, from environments and functions. Nothing here does I/O."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import orjson

from fissile.kube.kinds import Object
from fissile.kube.pods import contract, images, labels
from fissile.kube.pods.contract import PRE_STOP_SECONDS
from fissile.kube.pods.merging import mappings, merge
from fissile.kube.pods.settings import PodSettings
from fissile.model.errors import Invalid
from fissile.model.names import token
from fissile.model.resources.environment import Builder, Environment, Runtime
from fissile.model.resources.function import Function
from fissile.model.signer import Signer
from fissile.model.state import STATE_TOKEN

FETCHER = "fetcher"
# The fetcher's program beside a container function, where it only holds back SIGTERM.
DRAIN = "fissile-drain"
# With the suffixes that Kubernetes adds, a pod's name still fits a host name.
LONGEST_GROUP = 46

_CONTAINER_GRACE = 30
_RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def fetcher_token(signer: Signer, namespace: str, group: str) -> str:
    return signer.sign("fetcher", f"{namespace}/{group}")


def fingerprint(*parts: object) -> str:
    return token(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS).decode(), size=6)


def deployment(name: str, tags: dict[str, str], pod: Object, replicas: int) -> Object:
    selector = {key: tags[key] for key in (labels.GROUP, labels.STATE)}
    return {
        "metadata": {"name": name, "labels": tags},
        "spec": {
            "replicas": replicas,
            "revisionHistoryLimit": 1,
            "selector": {"matchLabels": selector},
            "strategy": rolling(old_pods_serve=False),
            "template": {"metadata": {"labels": tags}, "spec": pod},
        },
    }


def rolling(old_pods_serve: bool) -> Object:
    """Pods that get no more calls must not hold the room that their successors need."""
    unavailable = 0 if old_pods_serve else "100%"
    return {
        "type": "RollingUpdate",
        "rollingUpdate": {"maxSurge": "100%", "maxUnavailable": unavailable},
    }


@dataclass(frozen=True)
class PodSpecs:
    """In each spec that it makes, the first container is the one that does the work."""

    settings: PodSettings
    signer: Signer

    def runtime(
        self,
        environment: Environment,
        group: str,
        mode: contract.Mode,
        function: Function | None = None,
    ) -> Object:
        spec, runtime = environment.spec, environment.spec.runtime
        image = self.settings.image("function", runtime.image, spec.language)
        main = {
            "name": _container_name(environment.name),
            "image": image,
            "ports": [{"name": "http-env", "containerPort": contract.RUNTIME_PORT}],
            "env": [
                _from_pod("RUNTIME_HOST", "status.podIP"),
                {"name": "RUNTIME_KEY_FILE", "value": f"/{contract.RUNTIME_KEY}"},
                # A pool's pods are made before their function is known, so all get these.
                {"name": "FISSION_STATE_URL", "value": self.settings.state_url},
                {"name": "FISSION_STATE_TOKEN_PATH", "value": f"/{STATE_TOKEN}"},
            ],
        }
        if runtime.command:
            main["command"] = list(runtime.command)
        pod_namespace = self.settings.pod_namespace("function", environment.namespace)
        volumes = ("userfunc", "secrets", "configs")
        pod = self._with_fetcher(
            main, volumes, mode, fetcher_token(self.signer, pod_namespace, group)
        )
        # So that the fetcher can measure the runtime, and the pod's first process reaps orphans.
        pod = _with_pull_secret(pod, spec.image_pull_secret) | {"shareProcessNamespace": True}
        pod = _with_main(pod, {"resources": spec.resources})
        pod = _with_main(_with_user_of(image, pod, runtime), runtime.container)
        pod = _with_pod(pod, runtime.pod_spec, environment.name)
        if function:
            pod = _with_main(pod, {"resources": function.spec.resources})
            pod = _with_pod(pod, function.spec.pod_spec, environment.name, function.name)
        # Our runtimes finish their calls after SIGTERM. Others may not, so theirs comes late.
        late_sigterm = mode == "replica" and not self.settings.is_ours("function", image)
        holder = FETCHER if late_sigterm else ""
        pod = _with_termination(pod, spec.termination_grace_period, holder)
        return _checked(self._with_init("function", pod))

    def builder(
        self, environment: Environment, group: str, with_entry_point: Collection[str] = ()
    ) -> Object:
        """`with_entry_point` has the images that turned out to lack Fission's `/builder`."""
        spec, builder = environment.spec, environment.spec.builder
        image = self.settings.image("builder", builder.image, spec.language)
        main: Object = {
            "name": "builder",
            "image": image,
            "env": [
                _from_pod("BUILDER_HOST", "status.podIP"),
                {"name": "BUILDER_KEY_FILE", "value": f"/{contract.BUILDER_KEY}"},
            ],
        }
        pod_namespace = self.settings.pod_namespace("builder", environment.namespace)
        secret = fetcher_token(self.signer, pod_namespace, group)
        pod = self._with_fetcher(main, ("packages",), "builder", secret)
        pod = _with_pull_secret(pod, spec.image_pull_secret) | {"terminationGracePeriodSeconds": 1}
        pod = _with_user_of(image, pod, builder)
        if not images.is_root(pod):
            # The pod's user need not have a home in the image.
            pod = _with_main(pod, {"env": [{"name": "HOME", "value": "/packages"}]})
        pod = _with_pod(_with_main(pod, builder.container), builder.pod_spec)
        given = pod["containers"][0]
        has_own = (
            self.settings.is_ours("builder", given["image"]) or given["image"] in with_entry_point
        )
        if not (has_own or given.keys() & {"command", "args"}):
            pod = _with_main(pod, {"command": images.BUILDER_COMMAND})
        return _checked(self._with_init("builder", pod))

    def container(self, function: Function) -> Object:
        given = function.spec.pod_spec or {}
        containers = mappings(given.get("containers"))
        own = next((c for c in containers if c.get("name") == function.name), None)
        own = own or next(iter(containers), {})
        if not own.get("image"):
            raise Invalid(
                f"the podspec of function {function.name!r} has no container with an image; "
                "see `fissile fn run-container`"
            )
        ports = mappings(own.get("ports")) or [{}]
        port = ports[0].get("containerPort") or contract.RUNTIME_PORT
        main = {
            "name": _container_name(str(own.get("name") or function.name)),
            "ports": [{"containerPort": port}],
            "readinessProbe": _probe({"tcpSocket": {"port": port}}),
        }
        pod = _with_main(self._pod([main]), {"resources": function.spec.resources})
        others = [container for container in containers if container is not own]
        pod = merge(_with_main(pod, own), given | {"containers": others})
        drain = self._common() | self._sidecar(DRAIN, "drain", contract.DRAIN_PORT, "")
        pod = merge(pod, {"containers": [drain]})
        return _checked(_with_termination(pod, _CONTAINER_GRACE, holder=DRAIN))

    def _with_init(self, role: labels.Role, pod: Object) -> Object:
        """A command replaces our image's entry point, and as process 1 it would reap no orphans."""
        main, *others = pod["containers"]
        command = main.get("command")
        is_first = isinstance(command, list) and command and not pod.get("shareProcessNamespace")
        if not (is_first and self.settings.is_ours(role, main["image"])):
            return pod
        return pod | {"containers": [main | {"command": images.INIT + command}, *others]}

    def _with_fetcher(
        self, main: Object, volumes: tuple[str, ...], mode: contract.Mode, secret: str
    ) -> Object:
        mounts = [{"name": volume, "mountPath": f"/{volume}"} for volume in volumes]
        fetcher = self._sidecar(FETCHER, mode, contract.FETCHER_PORT, contract.hash_of(secret))
        fetcher["readinessProbe"] = _probe(
            {"httpGet": {"path": "/readiness-healthz", "port": contract.FETCHER_PORT}}
        )
        pod = self._pod([container | {"volumeMounts": mounts} for container in (main, fetcher)])
        return pod | {"volumes": [{"name": volume, "emptyDir": {}} for volume in volumes]}

    def _sidecar(self, name: str, mode: contract.Mode, port: int, token_hash: str) -> Object:
        return {
            "name": name,
            "image": self.settings.fetcher_image,
            "command": ["python", "-P", "-m", "fissile.fetcher.sidecar"],
            "env": [
                {"name": contract.MODE, "value": mode},
                {"name": contract.TOKEN_HASH, "value": token_hash},
                _from_pod(contract.POD_IP, "status.podIP"),
                _from_pod(contract.POD_UID, "metadata.uid"),
            ],
            "ports": [{"name": "http-fetcher", "containerPort": port}],
            "resources": self.settings.fetcher_resources,
        }

    def _common(self) -> Object:
        return {"imagePullPolicy": self.settings.pull_policy, "securityContext": _RESTRICTED}

    def _pod(self, containers: list[Object]) -> Object:
        settings = self.settings
        return {
            "containers": [self._common() | container for container in containers],
            "securityContext": settings.security_context,
            "imagePullSecrets": [{"name": name} for name in settings.pull_secrets],
            "enableServiceLinks": False,
        }


def with_variables(pod: Object, secret: str, names: list[str]) -> Object:
    """Each variable comes from a Secret, which keeps it from `$(...)` and out of the manifest."""
    variables = [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": name}}}
        for name in names
    ]
    return _with_main(pod, {"env": variables})


def serving_port(pod: Object) -> int:
    return int(pod["containers"][0]["ports"][0]["containerPort"])


def drain_port(pod: Object) -> int | None:
    """Where the pod's `preStop` hook waits to be told that it is drained, if it does."""
    hook = pod["containers"][0].get("lifecycle", {}).get("preStop", {}).get("httpGet", {})
    return hook["port"] if hook.get("path") == contract.DRAINED else None


def _with_user_of(image: str, pod: Object, part: Runtime | Builder) -> Object:
    """Root, for an image that needs it, unless the environment chooses a user itself."""
    given = _with_pod(_with_main({"containers": [{"name": ""}]}, part.container), part.pod_spec)
    contexts = [each.get("securityContext") for each in (given, *given["containers"])]
    chosen = any(it.keys() & {"runAsUser", "runAsNonRoot"} for it in mappings(contexts))
    if chosen or not images.needs_root(image):
        return pod
    # The fetcher too, as each must be able to read and replace the other's files.
    pod = merge(pod, {"securityContext": images.AS_ROOT})
    return _with_main(pod, {"securityContext": {"capabilities": {"add": images.ROOT_CAPABILITIES}}})


def _with_main(pod: Object, container: Object | None) -> Object:
    named = (container or {}) | {"name": pod["containers"][0]["name"]}
    return merge(pod, {"containers": [named]})


def _with_pod(pod: Object, given: Object | None, *main_names: str) -> Object:
    others = []
    for container in mappings((given or {}).get("containers")):
        if container.get("name") in main_names:
            pod = _with_main(pod, container)
        elif container.get("name") == FETCHER:
            allowed = ("name", "resources", "securityContext")
            others.append({field: container.get(field) for field in allowed})
        else:
            others.append(container)
    return merge(pod, (given or {}) | {"containers": others})


def _with_pull_secret(pod: Object, name: str) -> Object:
    return merge(pod, {"imagePullSecrets": [{"name": name}]}) if name else pod


def _with_termination(pod: Object, grace: int, holder: str) -> Object:
    """`holder` names the sidecar that holds SIGTERM back until the pod is drained, if one does."""
    given = pod.get("terminationGracePeriodSeconds")
    grace = given if isinstance(given, int) else grace
    main, *others = pod["containers"]
    pause: Object = {"lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}}}
    if holder:
        port = contract.FETCHER_PORT if holder == FETCHER else contract.DRAIN_PORT
        pause = {"lifecycle": {"preStop": {"httpGet": {"path": contract.DRAINED, "port": port}}}}
    main = merge(pause, main)
    # The sidecar must outlast the hook that it answers. A hook of the user's needs no answer.
    if holder and main["lifecycle"].get("preStop") == pause["lifecycle"]["preStop"]:
        others = [each | pause if each.get("name") == holder else each for each in others]
    elif holder == DRAIN:
        others = [each for each in others if each.get("name") != DRAIN]
    return pod | {
        "containers": [main, *others],
        "terminationGracePeriodSeconds": grace + PRE_STOP_SECONDS,
    }


def _checked(pod: Object) -> Object:
    """The models refuse privileged fields. These reach the node or the API server as well."""
    for volume in mappings(pod.get("volumes")):
        projected = volume.get("projected")
        sources = mappings(projected.get("sources")) if isinstance(projected, dict) else []
        if "hostPath" in volume:
            raise _refused(f"the hostPath volume {volume.get('name')!r}")
        if any("serviceAccountToken" in source for source in sources):
            raise _refused(f"the service account token in volume {volume.get('name')!r}")
    for container in (*pod["containers"], *mappings(pod.get("initContainers"))):
        if any(port.get("hostPort") for port in mappings(container.get("ports"))):
            raise _refused(f"the hostPort of container {container.get('name')!r}")
    return pod | {"automountServiceAccountToken": False, "restartPolicy": "Always"}


def _refused(what: str) -> Invalid:
    return Invalid(f"{what} is not allowed, as it would reach outside the pod; remove it")


def _container_name(name: str) -> str:
    return "runtime" if name == FETCHER else re.sub("[^a-z0-9-]", "-", name)


def _from_pod(variable: str, field: str) -> Object:
    return {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": field}}}


def _probe(handler: Object) -> Object:
    # A busy pod must not lose its calls to a slow probe.
    return handler | {"periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 10}
