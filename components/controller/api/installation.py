"""The installation's version and health."""

from datetime import datetime

from aiohttp import web

from fissile import __version__
from fissile.components.controller.access.grants import Need
from fissile.components.controller.api.endpoint import TEXT, Call, Endpoint, Query, Shape, scoped
from fissile.model.errors import FissileError

_NEEDED = ("controller", "executor", "router", "topic")


class MemberInfo(Shape):
    role: str
    name: str
    version: str
    urls: dict[str, str]
    problem: str = ""


class InstallationStatus(Shape):
    ready: bool
    problem: str
    router: str
    router_internal: str
    api: str
    nats: str
    version: str
    members: list[MemberInfo]


async def health(call: Call, query: Query) -> web.Response:
    return web.Response(text="ok\n")


async def about(call: Call, query: Query) -> object:
    now = datetime.now().astimezone()
    return {
        "Build": {"Version": __version__},
        "ServerTime": {"Timezone": now.tzname(), "CurrentTime": now.isoformat()},
    }


async def status(call: Call, query: Query) -> InstallationStatus:
    services, problem = call.services, ""
    try:
        await services.store.sync()
    except FissileError as error:
        problem = str(error)
    members = sorted(services.bus.members.live(), key=lambda member: member.id)
    troubles = {it.role: f"{it.role}: {it.problem}" for it in members if it.problem}
    problem = problem or "; ".join(troubles.values())
    roles = {member.role for member in members}
    if missing := [role for role in _NEEDED if role not in roles]:
        problem = problem or f"not running: {', '.join(missing)}"
    urls = next((member.urls for member in members if member.role == "router"), {})
    # That URL holds a password, which reaches every topic and outlives any token.
    may_publish = call.grant.allows(Need("admin", "installation"))
    return InstallationStatus(
        ready=not problem,
        problem=problem,
        router=urls.get("public", ""),
        router_internal=urls.get("internal", ""),
        api=services.url,
        nats=services.publishers_url if may_publish else "",
        version=__version__,
        members=[MemberInfo.model_validate(it, from_attributes=True) for it in members],
    )


ENDPOINTS = scoped(
    "shared",
    Endpoint("GET", "/healthz", "See whether the API is up", health, answer=TEXT, public=True),
    Endpoint("GET", "/", "Read the version and the time", about, answer=dict, action="any"),
    Endpoint(
        "GET", "/v2/status", "See what is running", status, answer=InstallationStatus, action="any"
    ),
)
