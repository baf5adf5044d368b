"""The [cluster] table."""

from .section import Section


class ClusterSettings(Section):
    pass
