"""The open screens of a call, in a form that a browser returns to any server when it reconnects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ValidationError

SerializedScreen = dict[str, Any]


class SavedScreen(BaseModel):
    """What one screen needs in order to reopen. The player can read it, and can forge it."""

    name: ClassVar[str]  # identifies the subclass in a `SerializedScreen`


SavedScreenT = TypeVar("SavedScreenT", bound=SavedScreen)


@dataclass(slots=True)
class ScreenStack:
    """The screens that are open, and those of the previous call that are yet to be reopened.

    Both lists start with the outermost screen. Each screen takes its own entry from `saved_screens`
    as it starts, and then opens the screen that it had open.
    """

    saved_screens: list[SerializedScreen] = field(default_factory=list)
    _open_screens: list[SavedScreen | Callable[[], SavedScreen]] = field(default_factory=list)

    @contextmanager
    def track(self, screen: SavedScreen | Callable[[], SavedScreen]) -> Iterator[None]:
        """List `screen` as open. A function is called only when the stack is serialized."""
        self._open_screens.append(screen)
        try:
            yield
        finally:
            self._open_screens.pop()

    def is_next(self, screen_type: type[SavedScreen]) -> bool:
        return bool(self.saved_screens) and self.saved_screens[0].get("name") == screen_type.name

    def take_saved(self, screen_type: type[SavedScreenT]) -> SavedScreenT | None:
        """Remove and return the next saved screen if it is a valid `screen_type`."""
        if not self.is_next(screen_type):
            return None
        try:
            return screen_type.model_validate(self.saved_screens.pop(0))
        except ValidationError:
            self.saved_screens.clear()
            return None

    def skip_to(self, screen_type: type[SavedScreen]) -> None:
        """Discard the saved screens that precede the first `screen_type`, if there is one."""
        names = [screen.get("name") for screen in self.saved_screens]
        if screen_type.name in names:
            del self.saved_screens[: names.index(screen_type.name)]

    def serialize(self) -> list[SerializedScreen]:
        screens = (screen() if callable(screen) else screen for screen in self._open_screens)
        serialized = [{"name": screen.name, **screen.model_dump(mode="json")} for screen in screens]
        return serialized + self.saved_screens
