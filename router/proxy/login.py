"""The router's one account: a password buys a token, and the token opens the public port."""

import hmac
import time
from functools import lru_cache
from typing import Self

import orjson
from pydantic import BaseModel, Field, SecretStr, model_validator

from fissile.model.signer import Signer
from fissile.router.proxy.replies import Reply, json_reply, text_reply, wrong_method
from fissile.router.proxy.request import Request

_ALGORITHM = "HS256"
_REMEMBERED_TOKENS = 1024
# Seconds by which another router's clock may be behind that of the one that made a token.
_CLOCK_SKEW = 5


def _unauthorized(why: str) -> Reply:
    return text_reply(401, f"unauthorized: {why}", b"WWW-Authenticate: Bearer\r\n")


_MALFORMED = _unauthorized("malformed token")
_OUT_OF_TIME = _unauthorized("token is either expired or not active yet")
_FOREIGN = _unauthorized("token was not issued by this router")
_WRONG_ACCOUNT = _unauthorized("invalid username or password")
_NO_ACCOUNT = text_reply(400, 'the body must be a JSON object with a "username" and a "password"')


class LoginSettings(BaseModel):
    # Refuse to start without a password, so that a missing variable cannot turn login off.
    auth: bool = False
    # The name of the one account.
    auth_username: str = "admin"
    # Its password. Setting it turns the router's login on.
    auth_password: SecretStr | None = None
    # The login's path. Give `token create` the same, in --authuri or FISSION_AUTH_URI.
    auth_uri: str = Field(default="/auth/login", pattern=r"^/[!-~]+$")
    # By default derived from the installation and the account, so a new password voids all tokens.
    jwt_signing_key: SecretStr | None = None
    # Seconds for which a token is valid.
    jwt_expiry_time: int = Field(default=120, gt=0)
    # The `iss` claim.
    jwt_issuer: str = "fission"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.auth and not self.auth_password:
            raise ValueError("FISSILE_AUTH needs a password in FISSILE_AUTH_PASSWORD")
        return self


class Login:
    def __init__(self, settings: LoginSettings, signer: Signer) -> None:
        import jwt

        assert settings.auth_password
        self.path = settings.auth_uri.encode()
        self._jwt = jwt
        self._settings = settings
        self._signer = signer
        self._account = self._digest(
            settings.auth_username, settings.auth_password.get_secret_value()
        )
        # The default is the same in every router, and a new password voids the old tokens.
        given = settings.jwt_signing_key
        self._key = given.get_secret_value() if given else signer.sign("login key", self._account)
        self._expiry_of = lru_cache(_REMEMBERED_TOKENS)(self._verify)

    def answer(self, request: Request) -> Reply:
        if request.method != b"POST":
            return wrong_method({b"POST"})
        try:
            # One that is not whole by now is far too large.
            given = orjson.loads(request.take_body() if request.complete else b"")
            username, password = given["username"], given["password"]
        except (ValueError, TypeError, KeyError):
            return _NO_ACCOUNT
        if not (isinstance(username, str) and isinstance(password, str)):
            return _NO_ACCOUNT
        if not hmac.compare_digest(self._digest(username, password), self._account):
            return _WRONG_ACCOUNT
        now, settings = int(time.time()), self._settings
        claims = {
            "exp": now + settings.jwt_expiry_time,
            "nbf": now - _CLOCK_SKEW,
            "iss": settings.jwt_issuer,
        }
        token = self._jwt.encode(claims, self._key, _ALGORITHM)
        document = {"accesstoken": token, "tokentype": "Bearer"}
        return json_reply(201, document, b"Cache-Control: no-store\r\n")

    def refusal(self, request: Request) -> Reply | None:
        """None when the request has a good token."""
        scheme, _, token = request.header(b"authorization").partition(b" ")
        if scheme.lower() != b"bearer":
            return _MALFORMED
        jwt = self._jwt
        try:
            return None if time.time() < self._expiry_of(token.strip()) else _OUT_OF_TIME
        except (jwt.ExpiredSignatureError, jwt.ImmatureSignatureError):
            return _OUT_OF_TIME
        except (jwt.InvalidSignatureError, jwt.InvalidIssuerError, jwt.InvalidAlgorithmError):
            return _FOREIGN
        except jwt.InvalidTokenError:
            return _MALFORMED

    def _verify(self, token: bytes) -> float:
        issuer = self._settings.jwt_issuer
        claims = self._jwt.decode(
            token, self._key, [_ALGORITHM], issuer=issuer, options={"require": ["exp"]}
        )
        return float(claims["exp"])

    def _digest(self, username: str, password: str) -> str:
        return self._signer.sign("login account", ascii((username, password)))
