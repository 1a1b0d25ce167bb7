"""Where the process back end keeps things. The executor and its zygotes both go by this."""

from dataclasses import dataclass
from pathlib import Path

VOLUMES = ("secrets", "configs", "userfunc")


@dataclass(frozen=True)
class Layout:
    run_dir: Path
    log_dir: Path
    # With private mounts, instances see neither these nor the two above, apart from `shared`.
    hidden: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()

    @property
    def zygotes(self) -> Path:
        return self.run_dir / "z"

    @property
    def instances(self) -> Path:
        return self.run_dir / "i"

    @property
    def new_root(self) -> Path:
        """An empty folder, on which each zygote builds its own root."""
        return self.run_dir / "root"

    def links_to_cache(self) -> list[Path]:
        """The code, dependencies and large files of every instance."""
        return [*self.instances.glob("*/userfunc/*"), *self.instances.glob("*/userfunc/files/*")]

    def folder(self, workload: str) -> Path:
        """Holds the volumes, the socket, the working and temporary folders, and goes with it."""
        return self.instances / workload

    def fork_folder(self, parent: str, workload: str) -> Path:
        """A fork's temporary folder. It has its parent's mounts, which hide its own folder."""
        return self.folder(parent) / f"tmp-{workload}"

    def socket(self, workload: str) -> Path:
        return self.folder(workload) / "s"

    def pid_file(self, workload: str) -> Path:
        return self.folder(workload) / "pid"

    def log(self, workload: str) -> Path:
        return self.log_dir / f"instance-{workload}.log"
