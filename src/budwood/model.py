"""The public model: a thin front over the layers below."""

import contextlib
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from PIL.Image import Image

from budwood.core.errors import ImageError, InputError, ModelError
from budwood.core.names import Spellings, listing
from budwood.core.settings import ADAPTING, Dira, Method, WatchOptions, WatchSettings
from budwood.core.values import (
    Confirm,
    Event,
    Learned,
    Oracle,
    Prediction,
    Progress,
    Question,
    Status,
    Unreadable,
    Version,
)
from budwood.encoders.encoder import Encoder
from budwood.encoders.presets import DEFAULT
from budwood.images.decode import decode
from budwood.images.frames import Frame, ImageLike, PathLike
from budwood.images.sources import Inputs, given_frames, is_single, labelled_frames, read_frames
from budwood.learning import answers, approval, editing, forgetting, teaching, tidying, trust
from budwood.learning.ear import require_usable
from budwood.learning.evaluating import Evaluation, evaluate
from budwood.learning.panels import PanelLoader
from budwood.learning.status import summarise
from budwood.routing.answering import Answerer
from budwood.routing.panel import Panel
from budwood.sources import LiveFrames, frames_of, work_on
from budwood.store.database import Store
from budwood.stream.loop import Watch
from budwood.stream.replay import Replay

if TYPE_CHECKING:
    from budwood.export.file import Exported
    from budwood.learning.checking import Checked
    from budwood.learning.merging import Merged
    from budwood.learning.packing import Packed

Labels = Iterable[object] | str | None
_USUAL = WatchSettings()


class Model:
    """Everything learned, kept in one folder. Threads and processes may use it at the same time.

    Each call works on the newest version, and each change is saved before the call returns.
    """

    def __init__(self, folder: PathLike, encoder: PathLike | Encoder | None = None, *, create: bool = True) -> None:
        self.folder = Path(folder)
        self.store = Store(self.folder)
        wanted = encoder if encoder is None or isinstance(encoder, Encoder) else Encoder.named(encoder)
        if not self.store.exists():
            if not create:
                raise ModelError(f"There is no model at {folder}; `budwood teach` makes one.")
            wanted = wanted or Encoder.named(DEFAULT)
            self.store.create(wanted.record, wanted.graph)
        with self.store.reading() as session:
            stored = Encoder.from_record(*session.encoder())
        usable = wanted.for_stored(stored) if wanted else stored
        if wanted and not usable:
            raise ModelError(
                f"{folder} was made with encoder {stored.spec.name!r} and cannot use {wanted.spec.name!r}. "
                "Leave the encoder out, or teach a new model."
            )
        self.loader = PanelLoader(self.store, usable or stored)

    @property
    def encoder(self) -> Encoder:
        return self.loader.encoder

    def __repr__(self) -> str:
        return f"budwood.open({str(self.folder)!r})"

    def teach(
        self,
        images: Inputs,
        labels: Labels = None,
        *,
        expert: str | None = None,
        method: Method | None = None,
        progress: Progress | None = None,
    ) -> Learned:
        """Learn a folder of class folders, a label table, or images with their `labels` (or one name for all).

        Without `expert`, budwood decides whether they extend an expert or need a new one. Images that
        cannot be read are listed in the result's `skipped`. If this fails, the model is as it was.
        """
        frames = labelled_frames(images, labels)
        return teaching.teach(self.store, self.loader, frames, expert=expert, method=method, progress=progress)

    def adapt(
        self,
        images: Inputs,
        labels: Labels = None,
        *,
        unlabelled: bool = False,
        method: str | Dira = "match",
        expert: str | None = None,
        source: str | None = None,
        progress: Progress | None = None,
    ) -> Learned:
        """Fit what is known to a new condition, from about 100 images given as to `teach`, or `unlabelled`.

        The result's `tried` lists the candidates. One is kept only if it passes a check, as a new expert called
        `expert`, beside its `source`. `method` is "match", or "dira" or "dira-ss", which need torch.
        """
        from budwood.learning.adapting import adapt  # the ONNX library is slow to import

        if not isinstance(method, Dira) and method not in ADAPTING:
            raise InputError(f"There is no method {method!r} to adapt with; choose among {listing(ADAPTING)}.")
        settings = method if isinstance(method, Dira) else None if method == "match" else Dira()
        labelled = not unlabelled and method != "dira-ss"
        frames = given_frames(images, labels, labelled=labelled)
        options = {"expert": expert, "source": source}
        return adapt(self.store, self.loader, frames, labelled=labelled, method=settings, progress=progress, **options)

    @overload
    def predict(self, images: bytes | Image, *, expert: str | None = None) -> Prediction: ...
    @overload
    def predict(self, images: list[Any], *, expert: str | None = None) -> list[Prediction | Unreadable]: ...
    @overload
    def predict(self, images: Inputs, *, expert: str | None = None) -> Any: ...
    def predict(self, images: Inputs, *, expert: str | None = None) -> Any:
        """A `Prediction` for one image; a list for a list, folder, table or video. It never changes the model.

        One unreadable image raises `ImageError`. In a list, it gives an `Unreadable` in its place.
        """
        if not is_single(images):
            return list(self.predictions(images, expert=expert))
        (result,) = self._answerer(expert)([next(read_frames(images))])
        if isinstance(result, Unreadable):
            raise ImageError(result.error)
        return result

    def predictions(self, images: Inputs | int, *, expert: str | None = None) -> Generator[Prediction | Unreadable]:
        """`predict` for input of any length, even a camera: results come in order, and memory stays flat."""
        return work_on(frames_of(images), self._answerer(expert))

    def predict_here(self, frames: list[Frame], *, expert: str | None = None) -> list[Prediction | Unreadable]:
        """`predict` for a few frames on the calling thread alone, for a caller that shares out the cores itself."""
        return self._answerer(expert)(frames)

    def evaluate(
        self,
        images: Inputs,
        labels: Labels = None,
        *,
        expert: str | None = None,
        progress: Progress | None = None,
    ) -> Evaluation:
        """Accuracy on labelled images, given as to `teach`."""
        answerer = self._answerer(expert)
        spelled = Spellings(label for known in answerer.panel.experts.values() for label in known.classes)
        return evaluate(work_on(labelled_frames(images, labels), answerer.with_sightings), spelled, progress)

    def watch(
        self,
        frames: Inputs | int,
        *,
        oracle: Oracle | None = None,
        confirm: Confirm | None = None,
        replay: bool = False,
        **options: Unpack[WatchOptions],
    ) -> Generator[Event]:
        """Classify a stream, notice change, ask, learn and route.

        `oracle` answers questions as they arise; without it they wait for `answer` while the stream
        goes on. `replay` answers them from the source's own labels. An iterable of images is read
        some frames ahead, on another thread.
        """
        settings, source = WatchSettings(**options), frames_of(frames, labelled=replay)
        if replay:
            if isinstance(source, LiveFrames):
                raise InputError("A camera has no labels to replay.")
            if oracle is not None:
                raise InputError("A replay answers its own questions; leave out either `oracle` or `replay`.")
            recording = Replay(read_frames(frames) if isinstance(frames, str | os.PathLike) else ())
            source, oracle, confirm = recording.record(source), recording.answer, confirm or recording.confirm
        watch = Watch(self.store, self.loader, settings, oracle, confirm)
        require_usable(settings.plan.method if settings.learn else None, self.encoder)

        def events() -> Generator[Event]:
            with contextlib.closing(watch.seer.see_all(source)) as sightings:
                yield from watch.run(sightings)

        return events()

    def questions(self) -> list[Question]:
        """The open questions, oldest first."""
        with self.store.reading() as session:
            return [answers.as_question(session, asked) for asked in session.inbox.questions(status="open")]

    def second_look(self) -> list[Question]:
        """Open a question about each label that its neighbours contradict, and give all the open questions."""
        with self.store.writing() as session:
            trust.ask_again(session)
        return self.questions()

    def answer(self, labels: Mapping[int, str | None], *, learn: bool = True) -> list[Learned]:
        """Answer questions by their `id`; None skips one. The answers are saved first, and then learned."""
        answers.record_answers(self.store, labels)
        return answers.learn_answers(self.store, self.loader) if learn else []

    def dismiss(self, change: int) -> None:
        """Say that nothing changed: close the questions with this `change`, and stay quiet about frames like them."""
        with self.store.writing() as session:
            if not session.inbox.questions(change=change, status="open"):
                raise InputError(f"Change {change} has no open questions; `budwood review` lists those that have.")
            answers.dismiss(session, change)

    def status(self) -> Status:
        return summarise(self.store, self.loader)

    def log(self) -> list[Version]:
        """Every version, oldest first."""
        with self.store.reading() as session:
            return session.history.log()

    def undo(self, to: int | None = None) -> Version:
        """Take back the latest change, or return to version `to`. This is a version too, so nothing is lost."""
        with self.store.writing() as session:
            return forgetting.undo(session, to)

    def forget(
        self,
        *,
        expert: str | None = None,
        label: str | None = None,
        image: ImageLike | None = None,
        purge: bool = False,
    ) -> Version:
        """Drop an expert, a class or an image; given together, only what matches all. `undo` brings it back.

        An image is found by its content, or else by the path that it was taught from. `purge` erases it for good,
        from every version, even if it was forgotten before.
        """
        source, kept = None, None
        if image is not None:
            frame = (
                Frame(os.fspath(image), os.fspath(image))
                if isinstance(image, str | os.PathLike)
                else next(read_frames(image))
            )
            source = frame.source
            with contextlib.suppress(ImageError):
                kept = decode(frame, self.encoder.spec.decode_side).keep()
        if purge:
            from budwood.learning import purging

            return purging.purge(self.store, self.loader, purging.Wanted(expert, label, source, kept))
        found = None if source is None else (source, kept.digest if kept else None)
        with self.store.writing() as session:
            return forgetting.forget(session, self.loader.encoder_of(session), expert, label, found)

    def rename(self, to: str, *, expert: str | None = None, label: str | None = None) -> Version:
        """Rename an expert or a class. If there is one called `to` already, the two are merged."""
        with self.store.writing() as session:
            if expert is not None and label is None:
                return editing.rename_expert(session, self.loader.encoder_of(session), expert, to)
            if label is not None and expert is None:
                return editing.rename_class(session, self.loader.encoder_of(session), label, to)
        raise InputError("Say what to rename: an expert or a class.")

    def merge(self, *others: PathLike, revive: bool = False) -> "Merged":
        """Take in packs, or other models' folders, as one version. No example is counted twice.

        What was forgotten here stays out, unless `revive` is set. If this fails, the model is as it was.
        """
        from budwood.learning.merging import merge  # pydantic is slow to import

        return merge(self.store, self.loader, list(map(Path, others)), revive=revive)

    def pack(self, file: PathLike, *, expert: str | None = None, images: bool = False) -> "Packed":
        """Write everything learned, or one expert, as a file for `merge`. Pictures go in only with `images`."""
        from budwood.learning.packing import pack

        return pack(self.store, Path(file), expert, images=images)

    def export(self, file: PathLike) -> "Exported":
        """Write one ONNX file that answers as `predict` does, from pixels, with no need of budwood."""
        from budwood.export.file import export  # the ONNX library is slow to import

        return export(self.panel(), self.encoder, Path(file))

    def tidy(self, *, max_experts: int = _USUAL.max_experts, disk_mb: int = _USUAL.disk_mb) -> tidying.Tidied:
        """Merge the most alike experts and prune the oldest versions, as far as the budgets need, as a watch does."""
        budget = WatchSettings(max_experts=max_experts, disk_mb=disk_mb)
        with self.store.writing() as session:
            tidied = tidying.tidy(session, self.loader.encoder_of(session), budget.max_experts, budget.disk_mb)
        self.store.compact()
        return tidied

    def rebuild(self, encoder: PathLike, *, progress: Progress | None = None) -> Version:
        """Move to another encoder, from the stored examples. Earlier versions and adaptations do not come along."""
        from budwood.learning.rebuilding import rebuild

        version = rebuild(self.store, Encoder.named(encoder), progress)
        self.panel()  # which takes up the new encoder
        return version

    def backup(self, folder: PathLike) -> int:
        """Copy the model to a new folder, even while it is in use. The result is the copy's newest version."""
        from budwood.store.copying import backup

        return backup(self.store, Path(folder))

    @staticmethod
    def check(folder: PathLike, *, repair: bool = True) -> "Checked":
        """Find damage, and rebuild what the stored examples allow. It takes a folder, as the model may not open."""
        from budwood.learning.checking import check  # pydantic is slow to import

        return check(Path(folder), repair=repair)

    def require_approval(self, required: bool = True) -> None:
        """Hold each new version until `accept` or `reject`. Meanwhile the one before goes on answering."""
        with self.store.writing() as session:
            approval.require(session, required)

    def accept(self) -> None:
        """Let the held versions answer."""
        with self.store.writing() as session:
            approval.accept(session)

    def reject(self) -> Version:
        """Undo the held versions."""
        with self.store.writing() as session:
            return approval.reject(session)

    def panel(self) -> Panel:
        """The experts and router that answer, for code that works on taps."""
        panel = self.loader.without_waiting()
        panel.require_experts()
        return panel

    def _answerer(self, expert: str | None) -> Answerer:
        return Answerer(self.panel(), self.encoder, expert)


def import_classifier(
    folder: PathLike,
    network: object,
    images: Inputs,
    labels: Labels = None,
    *,
    unlabelled: bool = False,
    weights: PathLike | None = None,
    classes: Sequence[object] | PathLike | None = None,
    size: int | None = None,
    importance: Mapping[str, Any] | PathLike | None = None,
    progress: Progress | None = None,
) -> Learned:
    """Make a model in a new `folder` from a timm classifier, and about 200 of the `images` that it was trained on.

    `network` is the torch module, or a name for timm, with any `weights` of your own in a safetensors file.
    `classes` names its outputs in order. `importance` is synaptic intelligence, for that penalty of DIRA's.
    """
    from budwood.learning.importing import Origin, import_classifier

    origin = Origin(network, weights, classes, size, importance)
    return import_classifier(
        Store(Path(folder)), origin, given_frames(images, labels, labelled=not unlabelled), progress
    )
