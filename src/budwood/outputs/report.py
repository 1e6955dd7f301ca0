"""An evaluation as JSON, or as one HTML file that needs nothing else."""

import base64
import dataclasses
import io
from pathlib import Path

from budwood.images.decode import decode
from budwood.images.frames import Frame
from budwood.learning.evaluating import Evaluation
from budwood.outputs.rows import Row, prediction_row

LARGEST_MATRIX = 40  # classes; with more, the report lists the commonest confusions


def evaluation_json(result: Evaluation) -> Row:
    return {
        "accuracy": result.accuracy,
        "count": result.count,
        "unfamiliar": result.unfamiliar,
        "classes": {name: dataclasses.asdict(score) for name, score in result.classes.items()},
        "experts": {name: dataclasses.asdict(score) for name, score in result.experts.items()},
        "confusion": result.confusion,
        "mistakes": [prediction_row(mistake.prediction) | {"truth": mistake.truth} for mistake in result.mistakes],
        "skipped": [prediction_row(skipped) for skipped in result.skipped],
    }


def confusions(result: Evaluation) -> list[tuple[str, str, int]]:
    """True class, predicted class and how often, commonest first."""
    cells = [(truth, said, n) for truth, row in result.confusion.items() for said, n in row.items() if said != truth]
    return sorted(cells, key=lambda cell: -cell[2])


def evaluation_html(result: Evaluation, title: str) -> str:
    import jinja2

    labels = sorted({*result.confusion, *(said for row in result.confusion.values() for said in row)})
    template: jinja2.Template = jinja2.Template(
        Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True
    )
    return template.render(
        result=result,
        title=title,
        labels=labels if len(labels) <= LARGEST_MATRIX else [],
        confusions=confusions(result)[:30],
        thumbnail=_thumbnail,
    )


def _thumbnail(data: bytes) -> str:
    picture, encoded = decode(Frame("", data)).picture, io.BytesIO()
    picture.thumbnail((240, 240))
    picture.save(encoded, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
