"""Cost models, the batches of programs that they score, and the spaces that those come from.

`__init__.pyi` lists the public interface. A name is imported when it is first used, as some bring torch or TVM along.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
