"""The report formats that the policy and the command line accept."""

from typing import Literal

ReportFormat = Literal["table", "json", "markdown", "html", "junit"]
