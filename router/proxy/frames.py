"""Just enough of a WebSocket's framing to know where the router may put a close frame."""

GOING_AWAY = 1001
INTERNAL_ERROR = 1011
SERVICE_RESTART = 1012

_CLOSE = 8
# By the second byte's length code: how many bytes of length follow.
_LENGTH_BYTES = {126: 2, 127: 8}
_LONGEST_HEAD = 10


class Frames:
    """Follows what a server sends, which is never masked. It keeps no payload."""

    def __init__(self) -> None:
        self._partial_head = b""
        self._payload_left = 0
        self._closed = False

    def follow(self, data: bytes) -> None:
        if self._partial_head:
            data, self._partial_head = self._partial_head + data, b""
        at = self._payload_left
        while at < len(data):
            head = data[at : at + _LONGEST_HEAD]
            code = head[1] & 127 if len(head) > 1 else 0
            size = 2 + _LENGTH_BYTES.get(code, 0)
            if len(head) < size:
                self._partial_head, self._payload_left = head, 0
                return
            self._closed |= head[0] & 15 == _CLOSE
            at += size + (int.from_bytes(head[2:size]) if size > 2 else code)
        self._payload_left = at - len(data)

    def close_frame(self, code: int, reason: str) -> bytes:
        """A close frame; or nothing, inside another frame or after the server's own."""
        if self._closed or self._partial_head or self._payload_left:
            return b""
        payload = code.to_bytes(2) + reason.encode()
        return bytes((128 | _CLOSE, len(payload))) + payload
