"""Distilled data: per question, the model calls and images of a successful episode, or the rejection reason."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from folioscope.domain.errors import InvalidRequestError
from folioscope.domain.geometry import Size
from folioscope.domain.pages import EncodedImage
from folioscope.domain.readers import Prompt, PromptConfig
from folioscope.domain.values import FrozenModel
from folioscope.evaluation.resuming import JsonlFile
from folioscope.imaging.images import decode_image
from folioscope.training.directories import SETUP_FILE

DistillationVerdict = Literal[
    "kept", "wrong_answer", "gold_page_missed", "unusable_replies", "no_gold_pages", "outage", "withdrawn"
]


class DistilledCall(FrozenModel):
    purpose: str
    prompt: Prompt
    reply: str


class DistilledEpisode(FrozenModel):
    question_id: str
    question: str
    verdict: DistillationVerdict
    teacher: str
    error: str | None = None
    calls: tuple[DistilledCall, ...] = ()


class DatasetOrigin(FrozenModel):
    """The settings that all episodes in one dataset directory share."""

    source: str
    teacher: str
    judge: str
    scope: str
    documents: str | None
    prompting: PromptConfig


class DistilledDataset(Mapping[str, EncodedImage]):
    """A directory of distilled episodes. As a mapping, it returns their images by SHA-256."""

    def __init__(self, directory: Path) -> None:
        self.directory, self._image_directory = directory, directory / "images"
        self._path = directory / "lessons.jsonl"
        self.episode_file = JsonlFile(self._path, TypeAdapter(DistilledEpisode))

    def read_origin(self) -> DatasetOrigin:
        try:
            return DatasetOrigin.model_validate(json.loads((self.directory / SETUP_FILE).read_bytes()))
        except (OSError, ValidationError, ValueError) as error:
            hint = "Pass the --out directory of `folioscope train distill`."
            raise InvalidRequestError("invalid_lessons", f"{self.directory} holds no distilled data.", hint) from error

    def prepare_for_append(self) -> dict[str, DistilledEpisode]:
        """Create the files if needed, and return the latest episode for each question id."""
        self._image_directory.mkdir(mode=0o700, exist_ok=True)
        self._path.touch(mode=0o600)
        return _index_latest_episodes(self.episode_file.recover())

    def list_kept_episodes(self) -> list[DistilledEpisode]:
        """Sorted by question id, so that the order is independent of completion order."""
        episodes = _index_latest_episodes(self.episode_file.read() if self._path.exists() else []).values()
        return sorted((episode for episode in episodes if episode.verdict == "kept"), key=lambda item: item.question_id)

    def add_episode(self, episode: DistilledEpisode, images: Mapping[str, EncodedImage]) -> None:
        for sha256 in {sha256 for call in episode.calls for sha256 in call.prompt.images}:
            if not (path := self._image_directory / f"{sha256}.jpg").exists():
                temporary = path.with_suffix(".draft")
                temporary.touch(mode=0o600)
                temporary.write_bytes(images[sha256].data)
                temporary.replace(path)
        self.episode_file.append(episode)

    def __getitem__(self, sha256: str) -> EncodedImage:
        data = (self._image_directory / f"{sha256}.jpg").read_bytes() if sha256 in self else None
        if data is None:
            raise KeyError(sha256)
        if hashlib.sha256(data).hexdigest() != sha256:
            raise InvalidRequestError(
                "invalid_lessons",
                f"The image {sha256} in {self._image_directory} was altered.",
                "Run `folioscope train distill` again.",
            )
        return EncodedImage(data, Size(*decode_image(data).size))

    def __contains__(self, sha256: object) -> bool:
        return (self._image_directory / f"{sha256}.jpg").is_file()

    def __iter__(self) -> Iterator[str]:
        return (path.stem for path in self._image_directory.glob("*.jpg"))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _index_latest_episodes(episodes: Iterable[DistilledEpisode]) -> dict[str, DistilledEpisode]:
    return {episode.question_id: episode for episode in episodes}
