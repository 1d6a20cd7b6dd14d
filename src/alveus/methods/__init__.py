"""One file per method: which views, which network, which recipe."""

import sys
from types import ModuleType
from typing import Any


class _Verb(ModuleType):
    """`alveus.methods` names both this package and a verb, so the package can be called."""

    def __call__(self, name: str | None = None) -> Any:
        from alveus.methods.registry import describe_methods

        return describe_methods(name)


sys.modules[__name__].__class__ = _Verb
