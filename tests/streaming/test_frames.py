import random
from itertools import accumulate

from websockets.frames import Close, Frame, Opcode

from fissile.router.proxy.frames import Frames


def test_a_farewell_is_offered_between_frames_and_nowhere_else():
    chance = random.Random(0)
    sizes = [chance.choice([0, 1, 125, 126, 300, 65535, 65536]) for _ in range(100)]
    sent = [Frame(Opcode.BINARY, b"\x88" * size).serialize(mask=False) for size in sizes]
    ends = set(accumulate(map(len, sent)))
    data, frames, at = b"".join(sent), Frames(), 0
    cuts = {end + shift for end in ends for shift in chance.sample(range(-2, 12), 3)}
    close_frame = Frame(Opcode.CLOSE, Close(1001, "why").serialize()).serialize(mask=False)
    for cut in sorted({cut for cut in cuts if 0 < cut < len(data)} | {len(data)}):
        frames.follow(data[at:cut])
        assert frames.close_frame(1001, "why") == (close_frame if cut in ends else b"")
        at = cut
    frames.follow(close_frame)
    assert frames.close_frame(1001, "why") == b""
