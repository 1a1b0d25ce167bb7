import time

from flask import request


def main():
    items = request.get_json()["items"]
    time.sleep(0.01)
    return {"total": sum(item["price"] for item in items)}
