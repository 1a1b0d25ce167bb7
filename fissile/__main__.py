import sys

if __name__ == "__main__":
    # `python -m` looks in the current folder first, where a secrets.py would replace Python's.
    if not sys.flags.safe_path:
        del sys.path[0]
    from fissile.cli import main

    main()
