"""A qemu guest. All that would change a machine runs in it."""

import shutil
import subprocess
from pathlib import Path

from tests.support.kubernetes import programs
from tests.support.nats import hold_port
from tests.support.waiting import eventually

# Where the guest finds the machine's loopback.
HOST = "10.0.2.2"
# Most of these spare the emulated processor.
_KERNEL = (
    "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 norandmaps init_on_alloc=0 mitigations=off "
    "nosoftlockup preempt=none apparmor=0 audit=0 init=/usr/bin/tini"
)


class Guest:
    """Its disk is new, with the files in `self.files`."""

    def __init__(self, folder, role):
        self.folder, self.role, self.files = folder, role, folder / "files"
        shutil.copytree(Path(__file__).with_name("guest"), self.files)
        self._held = {}

    def forward(self, port=None):
        """A port on loopback that leads to this one in the guest, by default the same."""
        holder = hold_port()
        ours = holder.getsockname()[1]
        self._held[port or ours] = holder
        return ours

    def start(self, builder, images, registry_port, variables=""):
        """It can pull `images`, and has the registry at port 80 of HOST."""
        folder, ssh = self.folder, self.forward(22)
        programs.run(["ssh-keygen", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
        (folder / "ssh").write_text(
            f"Hostname 127.0.0.1\nPort {ssh}\nUser root\nIdentityFile {folder}/key\n"
            f"UserKnownHostsFile {folder}/known\nStrictHostKeyChecking accept-new\n"
            "IdentitiesOnly yes\nBatchMode yes\nConnectTimeout 30\nLogLevel error\n"
            "KexAlgorithms curve25519-sha256\n"
        )
        layers = {layer.name for name in images for layer in builder.images[name].layers}
        builder.mounted(
            f"for it in {' '.join(layers)}; do\n"
            "  mkdir -p $root/layers/$it; mount --bind $it $root/layers/$it\n"
            "done\n"
            f"cp -rL {self.files}/. $root\n"
            f"install -D -m 600 {folder}/key.pub $root/root/.ssh/authorized_keys\n"
            f"cp $root/boot/vmlinuz-* {folder}/kernel; cp $root/boot/initrd.img-* {folder}/initrd\n"
            f"mke2fs -q -t ext4 -E lazy_itable_init=0 -d $root {folder}/root.img 16G",
            root=builder.images["guest"],
        )
        network = [
            "user,id=net,ipv6=off",
            *(f"hostfwd=tcp:127.0.0.1:{it.getsockname()[1]}-:{p}" for p, it in self._held.items()),
        ]
        variables += f" FISSILE_GUEST={self.role} REGISTRY_PORT={registry_port}"
        machine = "-accel tcg,thread=multi -cpu Nehalem -smp 2 -m 6144 -nodefaults -display none"
        self._qemu = programs.start(
            [
                *_qemu(builder.images["qemu"]),
                *f"{machine} -serial stdio -device virtio-rng-pci".split(),
                *("-kernel", folder / "kernel", "-initrd", folder / "initrd"),
                *("-append", f"{_KERNEL} {variables} -- /rig/init"),
                *("-drive", f"file={folder}/root.img,format=raw,if=virtio,cache=unsafe"),
                *("-netdev", ",".join(network), "-device", "virtio-net-pci,netdev=net,romfile="),
            ],
            folder / "console.log",
        )
        eventually(self._is_up, 300)

    def stop(self):
        try:
            ssh(self.folder, "sync", check=False)
        finally:
            self._qemu.kill()
            self._qemu.wait()
            (self.folder / "root.img").unlink()

    def _is_up(self):
        console = (self.folder / "console.log").read_text()
        assert self._qemu.poll() is None, console
        assert "Kernel panic" not in console, console
        return ssh(self.folder, "true", check=False).returncode == 0


def _qemu(image):
    """The command that runs it from its image's layers, with their libraries."""
    libraries = [layer / "usr/lib/x86_64-linux-gnu" for layer in reversed(image.layers)]
    loader = next(it for folder in libraries for it in folder.glob("ld-linux-x86-64.so.2"))
    own = image.layers[-1] / "usr"
    return [
        *(loader, "--library-path", ":".join(map(str, libraries)), own / "bin/qemu-system-x86_64"),
        *("-L", own / "share/qemu", "-L", own / "share/seabios"),
    ]


def ssh(folder, command, check=True):
    """Runs a command in the guest that has this folder."""
    line = ["ssh", "-F", folder / "ssh", "guest", command]
    finished = programs.run(line, stdin=subprocess.DEVNULL, timeout=1800)
    assert not (check and finished.returncode), f"{command}: {finished.stderr}"
    return finished
