"""A .tflite file for LiteRT or tflite-runtime."""

from edgekit.config.profile import Runtime
from edgekit.config.schema import Section
from edgekit.convert.job import Converted, Job, QuantRules
from edgekit.convert.targets.options import read_options
from edgekit.convert.tflite.kernels import Dialect
from edgekit.convert.tflite.reading import CORAL_LIBRARY, CORAL_OP
from edgekit.convert.tflite.releases import OLDEST
from edgekit.convert.tflite.write import MODEL_FILE, RULES, write_model
from edgekit.runtime.backends.tflite import TfliteBackend
from edgekit.runtime.errors import InputError


class Options(Section):
    delegate: str | None = None  # a shared library on the board
    delegate_options: dict[str, str | int | float | bool] = {}


def dialect_of(runtime: Runtime) -> Dialect:
    release = (runtime.release or ())[:2]
    # The two distributions' numbers overlap, so a version without a wheel is read as the older's.
    if not release or "litert" in (runtime.wheel or ""):
        return Dialect(f"LiteRT {runtime.version or ''}".strip())
    if release < OLDEST:
        raise InputError(
            f"The board has tflite-runtime {runtime.version}, and edgekit writes for "
            f"{'.'.join(map(str, OLDEST))} and newer. Upgrade it, or if that is a version of "
            "LiteRT, add `wheel: ai-edge-litert` to the profile."
        )
    return Dialect(f"tflite-runtime {runtime.version}", release)


def quant_rules(job: Job) -> QuantRules:
    return RULES


def convert(job: Job) -> Converted:
    options = read_options(Options, job, "tflite")
    if options.delegate_options and not options.delegate:
        raise InputError("options.tflite.delegate_options needs options.tflite.delegate. Add it.")
    feed, details = write_model(job, dialect_of(job.runtime))
    compiled = CORAL_OP in details["ops"]
    if not (options.delegate or compiled):
        return Converted(MODEL_FILE, feed, details=details)
    words = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in options.delegate_options.items()
    }
    settings = {"delegate": options.delegate or CORAL_LIBRARY, "delegate_options": words}
    path = str(job.folder / MODEL_FILE)
    # The delegate is the board's. Only a file that was compiled for it needs it on the host too.
    stand_in = None if compiled else lambda: TfliteBackend(path)
    return Converted(MODEL_FILE, feed, settings, details, stand_in)
