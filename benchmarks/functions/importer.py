import time

while time.process_time() < 2:
    pass


def main():
    time.sleep(0.05)
    return "done"
