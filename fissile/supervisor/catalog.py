"""The components, by role. Only the process that runs one imports it."""

MODULES = {
    "controller": "fissile.components.controller.component",
    "router": "fissile.router.component",
    "executor": "fissile.executor.component",
    "topic": "fissile.triggers.topic.component",
    "timer": "fissile.triggers.timer.component",
    "kubewatcher": "fissile.triggers.kubewatcher.component",
    "bridge": "fissile.triggers.bridge.component",
    "builder": "fissile.components.builder.component",
    "workflows": "fissile.components.workflows.component",
    "janitor": "fissile.components.janitor.component",
    "logger": "fissile.components.logger.component",
}

# These do little, so `fissile up` runs them in one process.
SHARE_A_PROCESS = (
    "controller",
    "topic",
    "timer",
    "kubewatcher",
    "bridge",
    "builder",
    "workflows",
    "janitor",
)

# These send requests to other components, and so follow every member's heartbeat.
REQUESTERS = ("controller", "router", "executor", "builder")
