from flask import request


def main():
    return b"x" * (int(request.get_data()) << 20)
