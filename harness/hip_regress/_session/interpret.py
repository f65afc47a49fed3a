"""What an exception out of a case means: the runtime's failure, a missing feature, or ours."""

from hip_regress._constants import Code
from hip_regress._errors import UnsupportedError, describe_fault
from hip_regress._observation import Observation
from hip_regress._symptoms import Error, Failure, Wrong


def interpret(error: BaseException, under_test: bool, crowded: bool = False) -> Observation:
    """With `crowded`, a lack of device memory may be another job's doing."""
    if isinstance(error, UnsupportedError):
        return Observation(unsupported=str(error))
    if isinstance(error, Failure):
        if crowded and Error(code=Code.hipErrorOutOfMemory).matches(error.symptom):
            return Observation(error=f"{error.symptom}; another job may have filled the GPU")
        return Observation(error.symptom, under_test)
    if isinstance(error, AssertionError):
        return Observation(Wrong("assertion", got=str(error).partition("\n")[0] or "false"), under_test)
    return Observation(error=describe_fault(error))
