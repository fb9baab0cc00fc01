"""`schema`: JSON Schemas, for editors that check and complete YAML."""

from typing import Any, Literal

from edgekit.config.profile import Profile
from edgekit.config.recipe import Recipe


def schema(kind: Literal["recipe", "profile"] = "recipe") -> dict[str, Any]:
    model = Recipe if kind == "recipe" else Profile
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | model.model_json_schema()
