"""The tunebench harness. The names in `__all__` are its whole Python interface, with a function for every command."""

import lazy_loader

from harness.compiler import offer_space

# The stub beside this file lists the names. Each is imported when first asked for, which keeps the commands quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
offer_space()
