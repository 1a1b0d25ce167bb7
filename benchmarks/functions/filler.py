from fissile_sdk import state
from flask import request


def main():
    first = int(request.get_data())
    for number in range(first, first + 1000):
        state.set(f"users/{number // 1000}/{number}", number)
    return "filled"
