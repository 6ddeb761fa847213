"""beliefmesh: a distributed message-passing runtime for graphical models."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, since Numba alone takes longer to
# load than `beliefmesh --help` may.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
