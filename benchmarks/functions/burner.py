import time


def main():
    until = time.process_time() + 0.5
    while time.process_time() < until:
        pass
    return "done"
