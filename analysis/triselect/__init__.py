"""Triangulate ten variable selection methods by bootstrap stability."""

import lazy_loader

# Names load on first use, so that worker processes and the command start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
