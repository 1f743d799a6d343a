"""One call's record of the notices that arrive while it is in progress."""

from dataclasses import dataclass

from doorserver.community.notices import NoticeInfo
from doorserver.connection import Caller


@dataclass(slots=True)
class NoticeTracker:
    caller: Caller
    last_counted_notice_id: int = 0  # the newest notice shown, or included in the lobby's count
    has_new_notice: bool = False  # a notice arrived since the screen last read the player's data

    def handle_notice(self, notice: NoticeInfo | None) -> None:
        """Wake the screen, and show `notice` unless it is None or was shown or counted."""
        if notice and notice.id > self.last_counted_notice_id:
            self.last_counted_notice_id = notice.id
            self.caller.show_notice(notice.text)
        self.has_new_notice = True
        self.caller.wake_reader()
