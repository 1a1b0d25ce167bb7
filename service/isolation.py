"""The settings of the components that run users' code on this machine."""

from pathlib import Path

from pydantic import BaseModel


class IsolationSettings(BaseModel):
    # Give instances their own /secrets, /configs and /userfunc, and hide Fissile's folders from
    # them and from builds, where the system allows it.
    private_mounts: bool = True
    # More paths to hide. `fissile up` adds its data folder and its run folder.
    hidden_paths: tuple[Path, ...] = ()

    @property
    def hidden(self) -> list[str]:
        return [str(path.resolve()) for path in self.hidden_paths if self.private_mounts]
