"""The ATen ops, by topic. Importing a module enters its ops in the table."""

from reprise.torch.aten import (
    creation,
    elementwise,
    indexing,
    layers,
    reductions,
    spatial,
    table,
    views,
)

__all__ = [
    "creation",
    "elementwise",
    "indexing",
    "layers",
    "reductions",
    "spatial",
    "table",
    "views",
]
