"""Checks a recipe's `options` for one target."""

from pydantic import ValidationError

from edgekit.config.schema import S
from edgekit.config.text import suggest
from edgekit.convert.job import Job
from edgekit.runtime.errors import InputError


def read_options(model: type[S], job: Job, target: str) -> S:
    try:
        return model.model_validate(job.options)
    except ValidationError as failure:
        error = failure.errors()[0]
        key = str(error["loc"][0])
        if error["type"] != "extra_forbidden":
            fault = f"cannot be {error['input']}: {error['msg'].lower()}."
        elif model.model_fields:
            fault = f"is not a known key. {suggest(key, model.model_fields)}"
        else:
            fault = f"is not a known key: {target} has no options. Remove it."
        raise InputError(f"options.{target}.{key} {fault}") from None
