"""From a loaded source to a checked bundle: quantize, convert, score, record."""

import importlib
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgekit.config.profile import Profile
from edgekit.config.recipe import Recipe
from edgekit.convert.bundle import bundle_task, write_manifest, write_references
from edgekit.convert.job import Job, Source
from edgekit.convert.seeded import seeded_pictures
from edgekit.runtime.backends.base import RunOptions
from edgekit.runtime.errors import EdgekitError
from edgekit.runtime.images import list_images
from edgekit.runtime.manifest import Manifest
from edgekit.runtime.model import Model, backend_module
from edgekit.runtime.references import TOLERANCE, relative_error
from edgekit.runtime.targets import TARGETS

log = logging.getLogger(__name__)


def assemble(
    recipe: Recipe, source: Source, profile: Profile, target: str, precision: str, folder: Path
) -> None:
    """Fill the empty `folder` with a bundle, or raise."""
    converter = importlib.import_module(TARGETS[target].converter)
    original = Model(source.backend, source.task, source.feed)
    pictures = list_images(recipe.calibration) if recipe.calibration else []
    pictures = pictures or seeded_pictures(source.task.input)

    def calibration() -> Iterator[np.ndarray]:
        for picture in pictures:
            yield original.prepare(original.read(picture))[0].copy()

    runtime = profile.targets[target]
    options = runtime.options | recipe.options.get(target, {})
    job = Job(source, source.graph, precision, profile, runtime, options, folder, calibration)
    if precision == "int8" and source.precision != "int8" and converter.quant_rules(job):
        raise EdgekitError("int8 through Q/DQ is not available.")
    log.info("Converting to %s %s", target, precision)
    converted = converter.convert(job)
    manifest = Manifest(
        name=recipe.title,
        target=target,
        precision=precision,
        model_file=converted.model_file,
        task=bundle_task(source.task, folder),
        feed=converted.feed,
        outputs=source.outputs,
        options=converted.options,
        built_for={"profile": profile.name, "runtime": runtime.version},
        accuracy={},
        details={"conversion": converted.details},
        references=[],
        files={},
    )
    if converted.stand_in:
        backend = converted.stand_in()
    else:
        backend = backend_module(manifest).open_backend(str(folder), manifest, RunOptions())
    with Model(backend, manifest.task, manifest.feed, str(folder)) as model:
        worst = 0.0
        for picture in pictures[:4]:
            expected = original.infer(original.prepare(original.read(picture))[0])
            actual = model.infer(model.prepare(model.read(picture))[0])
            worst = max(worst, *(relative_error(expected[n], actual[n]) for n in expected))
        if worst > TOLERANCE[precision]:
            raise EdgekitError(f"{source.name}: the converted outputs are off by {worst:.1%}.")
        accuracy = {"metric": "raw", "reference": 1.0, "value": 1 - worst, "retained": 1 - worst}
        references = write_references(folder, model, pictures)
    write_manifest(
        folder, manifest._replace(accuracy=accuracy | {"samples": 4}, references=references)
    )
