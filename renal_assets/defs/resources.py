"""The study, as a Dagster resource."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Self

import dagster as dg
from pydantic import Field

from renal_assets.defs.watchdog import marked_alive
from renal_assets.errors import NotReadyError, StudyError
from renal_assets.pipeline.resolve import MAX_ATTEMPTS
from renal_assets.results.store import Store
from renal_assets.study.folder import Study

RETRIES = dg.RetryPolicy(max_retries=MAX_ATTEMPTS - 1, delay=1, backoff=dg.Backoff.EXPONENTIAL)
Events = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]
CAUSE = "cause"
"""Metadata of a failure that is not worth retrying: the name of our error."""


class StudyResource(dg.ConfigurableResource["StudyResource"]):
    """The study's folder. Its settings are read anew by each step."""

    root: str
    catalog: list[str] = Field([], description="The packages of its methods, unless the shipped.")

    def open(self) -> Study:
        return Study.open(self.root, self.catalog)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with (
            marked_alive(Store(Path(self.root)), context.run.run_id)
            if context.run
            else nullcontext()
        ):
            yield self

    @contextmanager
    def opened(self) -> Iterator[Study]:
        """The study. Errors that another try cannot mend fail the step at once."""
        try:
            with Store(Path(self.root)).explaining_errors():
                yield self.open()
        except (StudyError, NotReadyError) as error:
            metadata = {CAUSE: type(error).__name__}
            raise dg.Failure(str(error), metadata, allow_retries=False) from None
        except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
            # Left alone, Dagster would take a stop for a passing error, and try again.
            raise dg.Failure("The run was stopped.", allow_retries=False) from None
