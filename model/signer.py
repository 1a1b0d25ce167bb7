"""Signs small facts that pass through users' hands, so that nobody else can make them up."""

import hashlib
import hmac
import time


class Signer:
    def __init__(self, key: bytes) -> None:
        self._keyed = hashlib.blake2b(key=key, digest_size=16)

    def sign(self, purpose: str, text: str) -> str:
        digest = self._keyed.copy()
        digest.update(f"{purpose}\0{text}".encode(errors="replace"))
        return digest.hexdigest()

    def signed(self, purpose: str, text: str) -> str:
        return f"{self.sign(purpose, text)}.{text}"

    def verified(self, purpose: str, signed: str) -> str | None:
        """The text, if it was signed for this purpose."""
        signature, _, text = signed.partition(".")
        genuine = signature.isascii() and hmac.compare_digest(signature, self.sign(purpose, text))
        return text if genuine else None

    def ticket(self, purpose: str, lifetime: float) -> str:
        """Proof, for a while, that the API allowed its bearer this purpose."""
        return self.signed(f"ticket {purpose}", str(int(time.time() + lifetime)))

    def admits(self, purpose: str, ticket: str) -> bool:
        expires = self.verified(f"ticket {purpose}", ticket)
        return expires is not None and int(expires) > time.time()
