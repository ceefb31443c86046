"""What the readers of image files share."""

from feedline._columns.columns import ArrayRows, Column, Fields
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline._columns.paths import PathList, Paths
from feedline._readers.files import FileSource
from feedline._secrets import without_secrets
from feedline.image._pictures import Pictures
from feedline.image._recipe import Decoding


class PictureFiles(FileSource):
    classes: list[str] | None = None

    def __init__(
        self, label: str, paths: PathList, labels: Indices | None, with_path: bool, decoding: Decoding
    ) -> None:
        super().__init__(paths)
        self._text, self._labels, self._with_path, self._decoding = label, labels, with_path, decoding

    def _label(self) -> str:
        return without_secrets(self._text)

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        paths = Paths(self.paths, indices)
        columns: dict[str, Column] = {"image": Pictures.encoded(paths, origins, self._decoding)}
        if self._labels is not None:
            columns["label"] = ArrayRows(self._labels, indices)
        if self._with_path:
            columns["path"] = paths
        return Fields(dict, columns, len(indices))

    def _fingerprint(self) -> str:
        return digest(
            [
                super()._fingerprint(),
                self._labels,
                self._with_path and [self.paths.prefix, self.paths.names],
                repr(self._decoding),
            ]
        )
