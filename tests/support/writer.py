"""A compiled object's methods cannot be replaced, so tests put a wrapper in its place."""


class WriterWith:
    def __init__(self, writer, **methods):
        self._writer = writer
        vars(self).update(methods)

    def __getattr__(self, name):
        return getattr(self._writer, name)
