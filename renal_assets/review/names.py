"""A word's or cluster's name, as its page sees and edits it."""

from typing import Any

from renal_assets.results.query import records
from renal_assets.review.journal import Journal, RefusedError, UnknownError
from renal_assets.review.requests import NameEdit
from renal_assets.study.folder import Study
from renal_assets.study.review import NamedFeature, ReviewFolder


class ReviewedName:
    def __init__(self, study: Study, model_id: str, feature: str) -> None:
        found = records(
            study.root, "FROM features WHERE model_id = ? AND feature = ?", model_id, feature
        )
        if not found:
            raise UnknownError(feature)
        self._published, folder = found[0], ReviewFolder(study.root)
        self._path = folder.name(self._published["model_id"], self._published["feature"])
        self._journal = Journal(folder, self._path)

    def state(self) -> dict[str, Any]:
        given = (
            NamedFeature.model_validate_json(self._path.read_bytes())
            if self._path.exists()
            else NamedFeature(**self._published)
        )
        return given.model_dump() | self._journal.summary()

    def edit(self, edit: NameEdit) -> dict[str, Any]:
        if edit.artefact and not self._published["feature"].startswith("word_"):
            raise RefusedError("Only a word can be an artefact.")
        with self._journal.editing(edit.version):
            if edit.action == "undo":
                self._journal.undo(edit.who)
            else:
                given = NamedFeature(
                    **self._published | {"name": edit.name or None, "artefact": edit.artefact}
                )
                action = f"named it {edit.name or 'nothing'}" + ", an artefact" * edit.artefact
                self._journal.write(self._path, given.model_dump_json(), edit.who, action)
            return self.state()
