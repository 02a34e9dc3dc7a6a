"""Watch A2A Agent Cards and publish your own. Exports load on first use, so that proof workers start quickly."""

from typing import TYPE_CHECKING

from cardwatch.errors import AgentCardError, CardwatchError
from cardwatch.lazy import on_first_use

if TYPE_CHECKING:
    from cardwatch.publish.definition import AgentDefinition
    from cardwatch.publish.endpoint import CardEndpoint
    from cardwatch.publish.generate import card_for
    from cardwatch.registry import Registry
else:
    __getattr__ = on_first_use(__name__)

__version__ = "0.2.0"
__all__ = ["AgentCardError", "AgentDefinition", "CardEndpoint", "CardwatchError", "Registry", "card_for"]
