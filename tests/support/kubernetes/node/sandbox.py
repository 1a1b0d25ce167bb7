"""One run of a container: a process with its own root, process ids and user."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from fissile.service.usage import family, resident_memory
from tests.support.kubernetes import programs
from tests.support.kubernetes.node.inputs import NotThere, expand

_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", sys.base_prefix, sys.prefix]
_SETTINGS = ["alternatives", "group", "ld.so.cache", "localtime", "passwd", "ssl"]


@asynccontextmanager
async def shared_process_ids(spec):
    """The descriptor of a namespace whose first process only reaps, if the pod asks for one."""
    if not spec.get("shareProcessNamespace"):
        yield None
        return
    pause = await asyncio.create_subprocess_exec(
        *(programs.find("unshare"), "--pid", "--kill-child", "sh", "-c"),
        "echo; exec env --ignore-signal=CHLD sleep infinity >&-",
        stdout=subprocess.PIPE,
    )
    await pause.stdout.readline()
    namespace = os.open(f"/proc/{pause.pid}/ns/pid_for_children", os.O_RDONLY)
    try:
        yield namespace
    finally:
        os.close(namespace)
        pause.kill()
        await pause.wait()


class Sandbox:
    def __init__(self, pod, container, image, variables):
        self._pod, self._container, self._image = pod, container, image
        self._security = pod.spec.get("securityContext", {}) | container.get("securityContext", {})
        self._variables = image.variables | {"HOSTNAME": pod.name} | variables
        self._as_user = self._choose_user()
        arguments = [expand(word, variables) for word in container.get("args", ())]
        if "command" in container:
            self._command = [expand(word, variables) for word in container["command"]] + arguments
        else:
            self._command = image.entrypoint + (arguments or image.arguments)
        if not self._command:
            raise NotThere("failed to generate spec: no command specified")

    def start_error(self):
        """What containerd says of a program that the image lacks."""
        program = Path(self._command[0])
        mounts = [mount["mountPath"] for mount in self._container.get("volumeMounts", ())]
        places = (*_SYSTEM, *self._image.files, *mounts)
        if program.is_absolute() and not any(map(program.is_relative_to, places)):
            return f'exec: "{program}": stat {program}: no such file or directory'
        return ""

    @property
    def running(self):
        return self._process.returncode is None

    def memory(self):
        """Of its first process and that one's descendants, in bytes."""
        return resident_memory(family(self._pid)) if self._pid else 0

    async def start(self, output):
        report, reporter = os.pipe()
        shared = self._pod.process_ids
        process_ids = ["--pidns", str(shared)] if shared else ["--unshare-pid", "--as-pid-1"]
        with output:
            self._process = await asyncio.create_subprocess_exec(
                *(programs.find("nsenter"), f"--net={self._pod.network}", programs.find("bwrap")),
                *(*process_ids, "--unshare-ipc", "--new-session"),
                *("--unshare-uts", "--hostname", self._pod.name, "--info-fd", str(reporter)),
                *("--cap-add", "ALL", *map(str, self._root())),
                *("--chdir", self._container.get("workingDir", self._image.folder)),
                *self._as_user,
                *self._command,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[reporter, shared] if shared else [reporter],
            )
        os.close(reporter)
        with os.fdopen(report) as pipe:
            self._pid = json.loads(await asyncio.to_thread(pipe.read) or "{}").get("child-pid")

    async def wait(self):
        code = await self._process.wait()
        if self._pod.process_ids and self._pid:
            # A container's processes end with its first, whatever namespace they are in.
            with suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)
        return code

    def signal(self, number):
        if self._process.returncode is None and self._pid:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    async def execute(self, command):
        """Whether a command succeeds inside."""
        enter = [programs.find("nsenter"), f"--target={self._pid}", "--all", "--root", "--wd"]
        process = await asyncio.create_subprocess_exec(
            *enter, *self._as_user, *command, env=self._variables
        )
        return await process.wait() == 0

    def _choose_user(self):
        user, _, group = self._image.user.partition(":")
        security = self._security
        if "runAsUser" in security:
            user, group = security["runAsUser"], 0
        if security.get("runAsNonRoot") and not int(user):
            raise NotThere("container has runAsNonRoot and image will run as root")
        group = security.get("runAsGroup", group or 0)
        identity = [f"--reuid={user}", f"--regid={group}"]
        identity.append(f"--groups={security.get('fsGroup', group)}")
        return [programs.find("setpriv"), *identity, "--inh-caps=-all", "--bounding-set=-all"]

    def _root(self):
        yield from ("--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--dir", "/tmp")
        yield from ("--perms", "1777", "--tmpfs", "/dev/shm")
        system = {path: path for path in (*_SYSTEM, *(f"/etc/{name}" for name in _SETTINGS))}
        mounts = [("--ro-bind-try", source, target) for target, source in system.items()]
        files = self._image.files | self._pod.system_files
        mounts += [("--ro-bind", source, target) for target, source in files.items()]
        for mount in self._container.get("volumeMounts", ()):
            source = self._pod.volumes[mount["name"]] / mount.get("subPath", "")
            if not source.exists():
                source.mkdir(parents=True)
                source.chmod(0o777)
            how = "--ro-bind" if mount.get("readOnly") else "--bind"
            mounts.append((how, source, mount["mountPath"]))
        for how, source, target in sorted(mounts, key=lambda mount: len(Path(mount[2]).parts)):
            # Left to itself, bwrap would close these folders to all but root.
            for parent in reversed(Path(target).parents[:-1]):
                yield from ("--dir", parent)
            yield from (how, source, target)
        if self._security.get("readOnlyRootFilesystem"):
            yield from ("--remount-ro", "/")
