"""What every job returns."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from mltool.core.errors import RequirementError

if TYPE_CHECKING:
    from mltool.modelfile.stored import StoredModel
    from mltool.scoring.requirements import RequirementOutcome

JobResult = TypeVar("JobResult")


class JobOutcome(NamedTuple, Generic[JobResult]):
    """By the time that it is returned, the job has written the files that its options name, but for an HTML report."""

    result: JobResult
    model: "StoredModel | None" = None
    table: Callable[[], Any] | None = None  # Makes the job's output as an Arrow table, for a Python caller.
    failure: RequirementError | None = None  # To raise once the result has been shown.
    kept_rows: Any = None  # If `table` leaves out some of the rows that were read, the positions of the others.


def failure_of(requirements: "Sequence[RequirementOutcome]") -> RequirementError | None:
    """The error that says which requirements were not met, if any."""
    from mltool.scoring.requirements import enforce

    try:
        enforce(requirements)
    except RequirementError as failure:
        return failure
    return None
