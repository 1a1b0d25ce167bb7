"""A container's variables and a pod's volumes."""

import base64
import json
import os
import re
from pathlib import Path

from tests.support.kubernetes import programs
from tests.support.kubernetes.node.api import Refused


class NotThere(Exception):
    """Something that the pod refers to does not exist yet."""


def expand(text, variables):
    def replace(found):
        return "$" if found[0] == "$$" else variables.get(found[1], found[0])

    return re.sub(r"\$\$|\$\(([^)]*)\)", replace, text)


class Inputs:
    def __init__(self, api, pod, status):
        self._api = api
        self._pod = pod | {"status": status}
        self._base = f"/api/v1/namespaces/{pod['metadata']['namespace']}"

    async def variables(self, container):
        found = {"KUBERNETES_SERVICE_HOST": "10.96.0.1", "KUBERNETES_SERVICE_PORT": "443"}
        for source in container.get("envFrom", ()):
            plural = "secrets" if "secretRef" in source else "configmaps"
            data = await self._data(plural, source.get("secretRef") or source["configMapRef"])
            found |= {source.get("prefix", "") + key: data[key].decode() for key in data}
        for variable in container.get("env", ()):
            if source := variable.get("valueFrom"):
                value = await self._value(source)
            else:
                value = expand(variable.get("value", ""), found)
            if value is not None:
                found[variable["name"]] = value
        return found

    async def volume(self, volume, folder):
        """Fills the folder, or returns another that holds the volume."""
        if claim := volume.get("persistentVolumeClaim"):
            return await self._claimed(claim["claimName"])
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o777 if "emptyDir" in volume else 0o755)
        if "emptyDir" not in volume:
            for source in volume.get("projected", {}).get("sources", [volume]):
                for name, content in (await self._files(source)).items():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(content)
        return folder

    async def _claimed(self, name):
        claim = await self._api.call("GET", f"{self._base}/persistentvolumeclaims/{name}")
        bound = await self._api.call(
            "GET", f"/api/v1/persistentvolumes/{claim['spec']['volumeName']}"
        )
        folder = Path(bound["spec"]["hostPath"]["path"])
        # Like a new disk, it belongs to root unless the pod names a group.
        folder.mkdir(parents=True, exist_ok=True)  # noqa: ASYNC240
        # A claim in mebibytes can fill up. The mount ends with the node's namespaces.
        size = bound["spec"]["capacity"]["storage"]
        if size.endswith("Mi") and not folder.is_mount():  # noqa: ASYNC240
            options = f"size={size[:-1]},mode=755"
            programs.run(["mount", "-t", "tmpfs", "-o", options, "none", folder], check=True)
        if group := self._pod["spec"].get("securityContext", {}).get("fsGroup"):
            os.chown(folder, 0, group)
            folder.chmod(0o2775)  # noqa: ASYNC240
        return folder

    async def _files(self, source):
        if token := source.get("serviceAccountToken"):
            return {token["path"]: await self._token(token)}
        if downward := source.get("downwardAPI"):
            return {one["path"]: self._field(one["fieldRef"]).encode() for one in downward["items"]}
        plural = "secrets" if "secret" in source else "configmaps"
        reference = source.get("secret") or source["configMap"]
        data = await self._data(plural, {"name": reference.get("secretName")} | reference)
        if items := reference.get("items"):
            return {item["path"]: data[item["key"]] for item in items}
        return data

    async def _token(self, wanted):
        metadata, account = self._pod["metadata"], self._pod["spec"]["serviceAccountName"]
        holder = {"kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
        request = {"boundObjectRef": holder, "expirationSeconds": wanted["expirationSeconds"]}
        path = f"{self._base}/serviceaccounts/{account}/token"
        return (await self._api.call("POST", path, {"spec": request}))["status"]["token"].encode()

    async def _value(self, source):
        if "fieldRef" in source:
            return self._field(source["fieldRef"])
        plural = "secrets" if "secretKeyRef" in source else "configmaps"
        reference = source.get("secretKeyRef") or source["configMapKeyRef"]
        value = (await self._data(plural, reference)).get(reference["key"])
        if value is None and not reference.get("optional"):
            raise NotThere(f"couldn't find key {reference['key']} in {reference['name']}")
        return None if value is None else value.decode()

    def _field(self, reference):
        path, _, key = reference["fieldPath"].partition("['")
        part, name = path.split(".")
        value = self._pod[part].get(name, {})
        if key:
            return value.get(key.removesuffix("']"), "")
        if isinstance(value, dict):
            return "\n".join(f"{at}={json.dumps(value[at])}" for at in sorted(value))
        return value

    async def _data(self, plural, reference):
        try:
            found = await self._api.call("GET", f"{self._base}/{plural}/{reference['name']}")
        except Refused as refusal:
            if reference.get("optional"):
                return {}
            raise NotThere(str(refusal)) from None
        decode = base64.b64decode if plural == "secrets" else str.encode
        binary = {key: base64.b64decode(text) for key, text in found.get("binaryData", {}).items()}
        return binary | {key: decode(text) for key, text in found.get("data", {}).items()}
