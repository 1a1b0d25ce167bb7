"""Follows a container file in a chroot, since no container engine may run on the machine itself.

Each COPY and RUN makes a layer: a folder, named by a hash of all that went into it.
"""

import hashlib
import json
import os
import posixpath
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

# How this machine reaches its package registries.
_PASSED_ON = re.compile(r"(https?|no)_proxy|PIP_INDEX_URL|npm_config_registry|GOPROXY", re.I)


@dataclass(frozen=True)
class Image:
    layers: tuple[Path, ...] = ()
    env: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)


class Builder:
    def __init__(self, folder):
        self.folder = folder
        # By the name that a FROM gives.
        self.images = {"scratch": Image()}

    def build(self, file, context, **arguments):
        """Its stages by name, in their order."""
        text = re.sub(r"(?m)^\s*#.*\n", "", file.read_text()).replace("\\\n", "")
        stages, name, image, variables = {}, None, Image(), {}
        for line in filter(None, text.splitlines()):
            verb, flags, rest = re.fullmatch(r"(\w+) +((?:--\S+ +)*)(.*)", line).groups()
            words = Template(rest).safe_substitute(variables | image.env)
            known = self.images | stages
            match verb:
                case "FROM":
                    base, _, name = words.partition(" AS ")
                    image = known[base]
                case "ARG":
                    key, _, default = words.partition("=")
                    variables[key] = arguments.get(key, variables.get(key, default))
                    continue
                case "ENV":
                    pairs = dict(pair.split("=", 1) for pair in shlex.split(words))
                    image = replace(image, env=image.env | pairs)
                case "USER" | "WORKDIR" | "ENTRYPOINT" | "CMD":
                    key = "WorkingDir" if verb == "WORKDIR" else verb.title()
                    value = words if verb in ("USER", "WORKDIR") else json.loads(rest)
                    image = replace(image, config=image.config | {key: value})
                case "COPY":
                    stage = known[flags.strip().removeprefix("--from=")] if flags else None
                    image = self._copy(image, *words.split(), stage=stage, context=context)
                case "RUN":
                    image = self._run(image, rest, flags.split(), variables, context)
                case _:
                    assert verb in ("EXPOSE", "LABEL"), f"{file}: cannot follow {line}"
            stages[name] = image
        return stages

    def mounted(self, script, layer=None, **roots):
        """Runs a script that has each image at the path in a variable. What it writes to the image
        `root` becomes the folder `layer`."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            self._mounted(script, Path(scratch), roots)
            if layer:
                Path(scratch, "root/upper").rename(layer)

    def _mounted(self, script, scratch, roots):
        lines = []
        for name, image in roots.items():
            here = scratch / name
            for part in "empty", "upper", "work", "merged":
                (here / part).mkdir(parents=True)
            lower = ":".join([*(it.name for it in reversed(image.layers)), f"{here}/empty"])
            options = f"lowerdir={lower},upperdir={here}/upper,workdir={here}/work"
            options += ",redirect_dir=off,metacopy=off"
            lines += [f"{name}={here}/merged", f"mount -t overlay -o {options} overlay ${name}"]
        command = "unshare", "--mount", "--pid", "--kill-child", "bash", "-euc"
        subprocess.run([*command, "\n".join([*lines, script])], cwd=self.folder, check=True)

    def _copy(self, image, *paths, stage, context):
        *sources, target = paths
        target = posixpath.join(image.config.get("WorkingDir", "/"), target)
        lines = []
        for source in sources:
            source = f"$stage/{source}" if stage else context / source
            to, parent = f"$root{target}", f"$root{posixpath.dirname(target)}"
            lines.append(
                f"if [[ -d {source} ]]; then mkdir -p {to}; cp -a {source}/. {to};"
                f" else mkdir -p {parent}; cp -a {source} {to}; fi"
            )
        inputs = stage.layers if stage else [_hash_of(context / it) for it in sources]
        key = sources, target, inputs
        return self._layer(image, key, "\n".join(lines), stage=stage or Image())

    def _run(self, image, command, flags, variables, context):
        mounts = [dict(re.findall(r"(\w+)=([^,]+)", it.removeprefix("--mount="))) for it in flags]
        bound = {it["target"]: context / it["source"] for it in mounts}
        env = {"HOME": "/root"} | variables | image.env
        where = image.config.get("WorkingDir", "/")
        key = command, env, where, {target: _hash_of(path) for target, path in bound.items()}
        env |= {k: v for k, v in os.environ.items() if _PASSED_ON.fullmatch(k)}
        inside = "sh", "-c", f"mkdir -p {where} && cd {where} && {command}"
        script = [
            # Read-only, so that no package's script can change the kernel's settings.
            "mount -t proc -o ro proc $root/proc",
            "mount -t tmpfs tmpfs $root/run",
            "mount --bind -o ro /etc/resolv.conf $root/etc/resolv.conf",
            *(f"cp -a {source} $root{target}" for target, source in bound.items()),
            f"chroot $root {shlex.join(['env', '-i', *map('='.join, env.items()), *inside])}",
            *(f"rm -r $root{target}" for target in bound),
        ]
        return self._layer(image, key, "\n".join(script))

    def _layer(self, image, key, script, **others):
        layer = self.folder / hashlib.sha256(repr((image.layers, key)).encode()).hexdigest()[:20]
        if not layer.exists():
            print(f"Building {key[0]}", flush=True)
            self.mounted(script, layer, root=image, **others)
        return replace(image, layers=(*image.layers, layer))


def _hash_of(path):
    digest = hashlib.sha256()
    for it in sorted([path, *path.rglob("*")]):
        digest.update(f"{it.relative_to(path)} {it.lstat().st_mode}".encode())
        if it.is_symlink():
            digest.update(bytes(it.readlink()))
        elif it.is_file():
            digest.update(it.read_bytes())
    return digest.hexdigest()
