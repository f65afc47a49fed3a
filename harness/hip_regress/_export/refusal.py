"""Why a case has no C++ form."""

from hip_regress._errors import HipRegressError


class NotExportableError(HipRegressError):
    """The case does something that only Python can. No program is better than a wrong one."""

    exit_status = 2


class NoCppFormError(Exception):
    """What a step does that the C++ program cannot, as "it ..."."""

    location = ""

    def __str__(self) -> str:
        return f"{self.args[0]} ({self.location})" if self.location else str(self.args[0])
