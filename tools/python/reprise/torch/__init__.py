"""Captures a PyTorch function, such as a whole training step, as one graph (docs/pytorch.md)."""

from reprise.torch._step import MAX_VARIANTS, Step, capture

__all__ = ["MAX_VARIANTS", "Step", "capture"]
