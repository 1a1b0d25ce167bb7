"""What users declare: models of every resource kind, and the small languages inside them.

Nothing here does I/O. Import by module, so that light modules such as `durations` stay light.
"""
