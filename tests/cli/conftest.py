from tests.cli.fixtures import cli, cli_platform, namespace, offline  # noqa: F401
from tests.releases.shop import shop  # noqa: F401
