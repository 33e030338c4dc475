"""Choose the features of a linear model on data of any size, from one pass over the rows."""

import lazy_loader

__version__ = "0.2.0"

# The public names are in `__init__.pyi`. Each is imported on first use, so that the command starts
# quickly and a worker that only scans never loads scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
