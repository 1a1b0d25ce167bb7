"""Events about builds. Fetching a deployment from a URL or from Git counts as a build."""

from fissile.bus.events.base import Done, Event, Question


class BuildRequested(Event):
    """A package's build status became pending. The builder looks at it at once."""

    subject = "build.requested"
    to = ("builder",)

    package: str

    @property
    def key(self) -> tuple[str, ...]:
        return self.subject, self.namespace, self.package


class BuildStarted(Question[Done]):
    """A builder took a package up. The controller answers once its status is running.

    A `problem` in the answer means that the package is gone, or has other inputs by now.
    """

    subject = "build.started"
    answer = Done

    package: str
    uid: str
    # From `build_inputs`.
    inputs: str


class BuildFinished(Question[Done]):
    """A build ended. The controller answers once the outcome is stored, or was found outdated."""

    subject = "build.finished"
    answer = Done

    package: str
    uid: str
    inputs: str
    success: bool
    # The SHA-256 of the stored result.
    digest: str = ""
    # For a source in Git.
    commit: str = ""
    # The start and the end of the log, if all of it is too long for a status.
    log: str = ""
