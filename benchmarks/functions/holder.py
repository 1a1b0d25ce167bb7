import time

MODEL = b"x" * (300 << 20)


def main():
    time.sleep(1)
    return "done"
