"""`lattice push` and `lattice pull`."""

from argparse import Namespace

from ..flows.environment import configure_hub
from ..storage.location import lake_path


def push(arguments: Namespace) -> None:
    """Send a study's tables and shards to a data set repository on the Hugging Face Hub."""
    configure_hub()
    from ..flows.pushing import push_study

    root = lake_path(arguments.lake)
    done = push_study(
        root, arguments.repository, arguments.study, with_text=arguments.with_text, public=arguments.public
    )
    _report(f"Pushed {done.study} to {done.repository}", done.revision, done.with_text)


def pull(arguments: Namespace) -> None:
    """Bring a pushed study into the lake."""
    configure_hub()
    from ..flows.pulling import pull_study

    done = pull_study(lake_path(arguments.lake), arguments.repository, arguments.revision)
    _report(f"Pulled {done.study} from {done.repository}", done.revision, done.with_text)


def _report(what: str, revision: str, with_text: bool) -> None:
    from .output import visible

    print(visible(f"{what}, {'with' if with_text else 'without'} conversation text, at revision {revision}."))
