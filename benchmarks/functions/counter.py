import random

from fissile_sdk import state
from flask import request


def main():
    state.add(f"key/{random.randrange(1000)}")
    return request.get_data()
