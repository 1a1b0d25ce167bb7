"""The flags that give a route an Ingress or an HTTPRoute."""

from collections.abc import Iterable

from fissile.cli.call import Call
from fissile.cli.flags import EDIT, SWITCH, URL_PATH, Flag, Value, edits, one_of
from fissile.client.documents import Json, dig, put
from fissile.model.errors import Invalid

_OLD, _NEW = "spec.ingressconfig", "spec.routeConfig"
_DETAILS = ("route-host", "route-path", "route-annotation", "route-tls", "gateway")


def _gateways(texts: Iterable[str]) -> list[Json]:
    parts = (text.rpartition("/") for text in texts)
    return [{"name": name, "namespace": namespace} for namespace, _, name in parts]


def _rule(text: str) -> tuple[str, str]:
    host, equals, path = text.partition("=")
    if not equals and text not in ("", "-"):
        raise Invalid("write it as HOST=PATH")
    return (host, path) if equals else ("", "")


def _annotations(texts: tuple[str, ...]) -> Json | None:
    return None if texts == ("-",) else edits(texts)


def _unless_dash(text: str) -> str:
    return "" if text == "-" else text


_SECRET = Value("SECRET", _unless_dash)

EXPOSURE = (
    Flag("--createingress", "On Kubernetes, give it an Ingress.", SWITCH, "spec.createingress"),
    Flag("--ingressrule", "That Ingress's host and path.", Value("HOST=PATH", _rule)),
    Flag(
        "--ingressannotation",
        "An annotation of that Ingress. KEY- removes one.",
        EDIT,
        f"{_OLD}.annotations",
        convert=_annotations,
        repeat=True,
    ),
    Flag("--ingresstls", "That Ingress's certificate.", _SECRET, f"{_OLD}.tls"),
    Flag(
        "--route-provider",
        "On Kubernetes, give it an Ingress or an HTTPRoute. It wins over --createingress.",
        one_of("ingress", "gateway", ""),
        f"{_NEW}.provider",
    ),
    Flag(
        "--route-host",
        "A host of the provider's. Replaces the whole list.",
        Value("HOST", str.lower),
        f"{_NEW}.hostnames",
        convert=lambda hosts: list(filter(None, hosts)),
        repeat=True,
    ),
    Flag("--route-path", "The provider's path.", URL_PATH, f"{_NEW}.path"),
    Flag(
        "--route-annotation",
        "An annotation of the provider's object. KEY- removes one.",
        EDIT,
        f"{_NEW}.annotations",
        convert=_annotations,
        repeat=True,
    ),
    Flag("--route-tls", "The certificate, for the provider ingress.", _SECRET, f"{_NEW}.tls"),
    Flag(
        "--gateway",
        "A Gateway for the HTTPRoute. Replaces the whole list.",
        Value("[NAMESPACE/]NAME"),
        f"{_NEW}.gateway.parentRefs",
        convert=_gateways,
        repeat=True,
    ),
)


def add_exposure(call: Call, patch: Json, current: Json | None) -> None:
    if call["ingressrule"]:
        for field, value in zip(("host", "path"), call["ingressrule"], strict=True):
            put(patch, f"{_OLD}.{field}", value or None)
    if not (call["createingress"] or dig(current, "spec.createingress")):
        for flag in call.given("ingressrule", "ingressannotation", "ingresstls"):
            call.warn(f"{flag} has no effect without --createingress")
    if call["route-provider"] == "":
        put(patch, _NEW, None)
    elif call["gateway"] and not call["route-provider"]:
        put(patch, f"{_NEW}.provider", "gateway")
    elif not (call["route-provider"] or dig(current, _NEW)):
        for flag in call.given(*_DETAILS):
            raise Invalid(f"{flag} needs --route-provider ingress or gateway")
