"""Which way of running a coding agent costs less per success, and is the difference real?"""

__version__ = "0.1.3"
__all__ = ["analyze"]


def __getattr__(name: str) -> object:
    """`perwin.analyze` is loaded on first use, since it brings NumPy and SciPy."""
    if name != "analyze":
        raise AttributeError(f"module 'perwin' has no attribute {name!r}")
    from importlib import import_module

    return import_module("perwin.api.analyze").analyze
