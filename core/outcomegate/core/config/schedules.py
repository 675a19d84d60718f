"""`[[schedules]]`: gate reports that a server issues periodically."""

import re
from collections import Counter
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from outcomegate.core.config.cron import Cron
from outcomegate.core.config.secrets import has_variable_reference
from outcomegate.core.config.section import Duration, Section, Text
from outcomegate.core.report_formats import ReportFormat

DeliveryTarget = Literal["directory", "webhook"]


class Schedule(Cron):
    """`[[schedules]]`: one recurring gate report and its delivery."""

    name: Annotated[str, Field(min_length=1, max_length=50)]
    """Identifies the schedule's reports and prefixes its file names. A renamed schedule starts with no history."""
    window: Duration = timedelta(hours=24)
    """The length of the report's window. The report covers the trials that started in it."""
    settle: Duration = timedelta(0)
    """How long before the scheduled time the window ends. Allow for the longest trial and its evidence."""
    recheck: Duration = timedelta(days=7)
    """How long an issued report is re-evaluated for late evidence. `0` disables this."""

    variant: list[Text] = []
    """Selects one variant or a list of variants. By default, all are selected."""
    service: Text | None = None
    """Selects the trials of this service only."""
    environment: Text | None = None
    """Selects the trials of this environment only."""
    baseline: Text | None = None
    """The variant that the other variants are compared with."""

    formats: Annotated[list[ReportFormat], Field(min_length=1)] = ["html", "json"]
    """The formats of the report files. Files are written only if `formats` or `directory` is set."""
    directory: Text = "reports"
    """The directory for report files, relative to the policy file. `${NAME}` is replaced by an environment variable."""
    webhook: Text | None = Field(None, repr=False)
    """The URL that each report is posted to. `${NAME}` is replaced by an environment variable."""
    webhook_format: Literal["json", "slack"] = "json"
    """The webhook's body: `json` is the JSON report, and `slack` is a message for a Slack incoming webhook."""
    webhook_secret: Text | None = Field(None, repr=False)
    """The secret that signs each post, as Standard Webhooks specifies. `${NAME}` is replaced by an environment
    variable.
    """
    notify: Literal["always", "change"] = "always"
    """Which reports are posted to the webhook. With `change`: the first, those whose verdicts differ from the last one
    posted, and those that revise an earlier window.
    """

    @field_validator("variant", "formats", mode="before")
    @classmethod
    def _wrap_in_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("window")
    @classmethod
    def _validate_window(cls, window: timedelta) -> timedelta:
        if not window:
            raise ValueError("must be above zero: an empty window contains no trial")
        return window

    @field_validator("webhook")
    @classmethod
    def _validate_webhook(cls, url: str) -> str:
        if not (has_variable_reference(url) or url.strip().lower().startswith(("http://", "https://"))):
            raise ValueError('must start with https:// or http://, or name a variable as in "${REPORT_WEBHOOK}"')
        return url

    @model_validator(mode="after")
    def _validate_webhook_options(self) -> Self:
        webhook_options = self.model_fields_set & {"webhook_format", "webhook_secret", "notify"}
        if webhook_options and not self.webhook:
            raise ValueError(f"{min(webhook_options)} needs a webhook")
        return self

    @property
    def targets(self) -> list[DeliveryTarget]:
        """The delivery targets that are configured."""
        directory: list[DeliveryTarget] = ["directory"] if self.model_fields_set & {"directory", "formats"} else []
        return [*directory, "webhook"] if self.webhook else directory

    @property
    def file_prefix(self) -> str:
        """`name` with each non-word character replaced by a hyphen."""
        return re.sub(r"\W", "-", self.name)

    def compute_window(self, first_time: datetime, last_time: datetime) -> tuple[datetime, datetime]:
        """Return the start and end of one window for all runs scheduled from `first_time` to `last_time`.

        A window that reaches the previous run in wall-clock time is extended to reach it on a 25-hour day too.
        """
        previous_time = self.get_latest_time(first_time - timedelta(seconds=1))
        local_first_time, local_previous_time = self.to_local_time(first_time), self.to_local_time(previous_time)
        wall_clock_interval = local_first_time.replace(tzinfo=None) - local_previous_time.replace(tzinfo=None)
        start = first_time - self.window
        if timedelta(0) < wall_clock_interval <= self.window:
            start = min(start, previous_time)
        return start - self.settle, last_time - self.settle


class ScheduleSettings(Section):
    """The top-level policy key for schedules."""

    schedules: list[Schedule] = []
    """The gate reports that `outcomegate serve` issues periodically."""

    @field_validator("schedules")
    @classmethod
    def _validate_schedule_names(cls, schedules: list[Schedule]) -> list[Schedule]:
        for name, count in Counter(schedule.file_prefix.casefold() for schedule in schedules).items():
            if count > 1:
                raise ValueError(f"{count} schedules are named {name!r}, ignoring case and punctuation")
        return schedules
