"""Translates PTX, as NVRTC writes it, to C that calls the chip."""

from .module import translate

__all__ = ["translate"]
