"""Why a case has no C++ form."""

from hip_regress._errors import HipRegressError


class NotExportableError(HipRegressError):
    """The case does something that only Python can. No program is better than a wrong one."""

    exit_status = 2


class Refusal(BaseException):
    """What the case does, as "it ...". It is no Exception, so that the case's handlers let it through."""
