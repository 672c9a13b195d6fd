"""Results as sentences and short tables. Nothing here fits, saves or draws."""

from triselect.narrative.display import Prose, Table
from triselect.narrative.headline import summary

__all__ = ["Prose", "Table", "summary"]
