"""What staging does, as a script for any board's Python: BUNDLE CACHE [PICTURE...].

It prints one line of JSON, or exits with the error that a user would read.
"""

import json
import logging
import sys

from edgekit.runtime.backends.base import RunOptions
from edgekit.runtime.errors import EdgekitError
from edgekit.runtime.manifest import read_manifest
from edgekit.runtime.model import backend_module, open_model
from edgekit.runtime.references import check_references


def main(bundle, cache, *pictures):
    manifest, options = read_manifest(bundle), RunOptions(threads=1, cache=cache)
    prepare = getattr(backend_module(manifest), "prepare", None)
    found = {"prepared": prepare and prepare(bundle, manifest, options), "outputs": []}
    with open_model(bundle, options) as model:
        found.update(references=check_references(bundle, model), ran=model.backend.describe())
        for picture in pictures:
            outputs = model.infer(model.prepare(model.read(picture))[0])
            found["outputs"].append({k: [v.dtype.name, v.tolist()] for k, v in outputs.items()})
    print(json.dumps(found))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    try:
        main(*sys.argv[1:])
    except EdgekitError as error:
        sys.exit(str(error))
