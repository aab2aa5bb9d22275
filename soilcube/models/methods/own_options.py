"""A method's own `--set` options, declared with their defaults and limits."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from soilcube.errors import InputError, listing


class OwnOptions(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    of_study: ClassVar[Mapping[str, Any]] = {}
    """The defaults that the study's protocol changes."""

    @classmethod
    def read(cls, parameters: Mapping[str, Any], study: bool = False) -> Self:
        """The options among `parameters`. Other names are ignored."""
        try:
            return cls(**{**(cls.of_study if study else {}), **parameters})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            remedy = problem["msg"].replace("Input should", "It should")
            raise InputError(f"--set {name} is {parameters[name]!r}. {remedy}.") from error

    @classmethod
    def others(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in parameters.items() if name not in cls.model_fields}

    @classmethod
    def check(cls, parameters: Mapping[str, Any]) -> None:
        """For a method that has no trainer to pass other names to."""
        if unknown := cls.others(parameters):
            raise InputError(
                f"This method has no option called {listing(unknown)}. "
                f"Choose from {', '.join(cls.model_fields)}."
            )
        cls.read(parameters)


def as_list(value: Any) -> Any:
    """Let a list be given as `a,b`, or as its one item."""
    if isinstance(value, str):
        return [
            int(item) if item.strip().isdecimal() else item.strip() for item in value.split(",")
        ]
    return list(value) if isinstance(value, list | tuple) else [value]
