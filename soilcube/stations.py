"""The verbs for probe networks: `select` and `forecast`. Each loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from soilcube.engine.stations.forecast import forecast as forecast
    from soilcube.engine.stations.select import select as select
else:
    __all__ = ["forecast", "select"]

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'soilcube.stations' has no attribute {name!r}")
        return getattr(import_module(f"soilcube.engine.stations.{name}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
