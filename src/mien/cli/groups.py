"""Lets several commands share a run of options, which Typer itself cannot."""

import functools
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, get_args


@dataclass(frozen=True)
class Group:
    """Annotates a command's parameter. Its value is `build`'s result, and `build`'s parameters become the command's."""

    build: Callable[..., object]
    without: Collection[str] = ()

    @property
    def parameters(self) -> list[inspect.Parameter]:
        return [each for name, each in inspect.signature(self.build).parameters.items() if name not in self.without]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each `Group`'s parameters in the place of the one that it annotates."""
    groups: dict[str, Group] = {}
    shown: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        for note in get_args(parameter.annotation):
            if isinstance(note, Group):
                groups[name] = note
        shown += groups[name].parameters if name in groups else [parameter]

    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group.build(**{each.name: values.pop(each.name) for each in group.parameters})
        command(**values)

    wrapper: Any = functools.update_wrapper(run, command)
    wrapper.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in shown])
    wrapper.__annotations__ = {each.name: each.annotation for each in shown}
    return wrapper
