"""The study, as a Dagster resource."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import dagster as dg
from pydantic import Field

from renal_assets.errors import NotReadyError, StudyError
from renal_assets.results.store import Store
from renal_assets.study.folder import Study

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
        """Hold a lock for the life of the run, by which a killed run can be told."""
        if context.run is None:
            yield self
            return
        with Store(Path(self.root)).lock(f"run-{context.run.run_id}") as lock:
            alive = Path(lock.lock_file).with_suffix(".started")
            alive.touch()
            try:
                yield self
            finally:
                alive.unlink(missing_ok=True)
        Path(lock.lock_file).unlink(missing_ok=True)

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
            # Left alone, Dagster would take Ctrl-C for a passing error, and try again.
            metadata = {CAUSE: KeyboardInterrupt.__name__}
            raise dg.Failure("The run was stopped.", metadata, allow_retries=False) from None
