"""A generated card in each dialect. Empty members are left out where they may be, as the SDKs sign without them."""

from collections.abc import Callable
from dataclasses import dataclass

from cardwatch.cards.document import Json, JsonObject
from cardwatch.cards.model import AVAILABILITY_EXTENSION, HINTS_EXTENSION, SCHEMAS_EXTENSION, TERMS_EXTENSION, Dialect
from cardwatch.publish.definition import AgentDefinition, Export, distinct

_JSON = "application/json"
_SCHEME = "bearer"


@dataclass(frozen=True)
class Offer:
    """An agent's exports, on the terms of one deployment."""

    agent: AgentDefinition
    skills: list[Export]
    audience: str
    issuers: list[str]
    calls_per_minute: int | None
    concurrent_calls: int | None
    available: bool

    @property
    def scopes(self) -> list[str]:
        return distinct(self.agent.scopes)

    @property
    def needs_token(self) -> bool:
        return bool(self.audience or self.issuers or self.scopes or any(skill.scopes for skill in self.skills))


def _stated(**members: Json) -> JsonObject:
    return {name: value for name, value in members.items() if value}


def _security_03(scopes: list[str]) -> JsonObject:
    return {"security": [{_SCHEME: scopes}]}


def _security_1(scopes: list[str]) -> JsonObject:
    return {"securityRequirements": [{"schemes": {_SCHEME: {"list": scopes}}}]}


def _behaviour(skill: Export) -> JsonObject:
    return _stated(requiresApproval=skill.requires_approval, idempotent=skill.idempotent)


def _mode(skill: Export, side: str) -> str:
    """Free of the agent's name and version, so that changing those breaks no caller."""
    return f"application/vnd.skill.{skill.id.lower()}.{side}+json"


def _extensions(offer: Offer) -> list[JsonObject]:
    schemas = [
        {"mediaType": _mode(skill, side), "schema": schema}
        for skill in offer.skills
        for side, schema in (("input", skill.input_schema), ("output", skill.output_schema))
        if schema
    ]
    hints = [
        _stated(
            skillId=skill.id,
            canonicalInputMode=_mode(skill, "input"),
            canonicalOutputMode=skill.output_schema and _mode(skill, "output"),
        )
        for skill in offer.skills
    ]
    params = {
        SCHEMAS_EXTENSION: {"schemas": schemas},
        HINTS_EXTENSION: {"skills": hints},
        TERMS_EXTENSION: _stated(
            audience=offer.audience,
            acceptedIssuers=offer.issuers,
            limits=_stated(callsPerMinute=offer.calls_per_minute, maxConcurrentCalls=offer.concurrent_calls),
            skills=[{"skillId": skill.id, **_behaviour(skill)} for skill in offer.skills if _behaviour(skill)],
        ),
        AVAILABILITY_EXTENSION: {} if offer.available else {"available": False},
    }
    return [{"uri": uri, "params": each} for uri, each in params.items() if each]


def _official(
    offer: Offer, endpoint: JsonObject, scheme: JsonObject, security: Callable[[list[str]], JsonObject]
) -> JsonObject:
    agent = offer.agent
    skills = [
        _stated(
            id=skill.id,
            name=skill.id.replace("_", " ").strip().capitalize() or skill.id,
            description=skill.description,
            tags=distinct(filter(None, skill.id.lower().split("_"))) or [skill.id],
            inputModes=[_mode(skill, "input"), _JSON],
            outputModes=skill.output_schema and [_mode(skill, "output"), _JSON],
        )
        | (security(skill.scopes) if skill.scopes else {})
        for skill in offer.skills
    ]
    return _stated(
        name=agent.name,
        description=agent.description,
        version=agent.version,
        **endpoint,
        provider=agent.organization and {"organization": agent.organization, "url": agent.homepage or agent.url},
        capabilities=_stated(streaming=agent.streaming, extensions=_extensions(offer)),
        **({"securitySchemes": {_SCHEME: scheme}, **security(offer.scopes)} if offer.needs_token else {}),
        defaultInputModes=[_JSON],
        defaultOutputModes=[_JSON],
        skills=skills,
    )


def _version_1(offer: Offer) -> JsonObject:
    interface = {"url": offer.agent.url, "protocolBinding": offer.agent.binding, "protocolVersion": "1.0"}
    scheme = {"httpAuthSecurityScheme": {"scheme": "bearer"}}
    return _official(offer, {"supportedInterfaces": [interface]}, scheme, _security_1)


def _version_03(offer: Offer) -> JsonObject:
    endpoint = {"protocolVersion": "0.3.0", "url": offer.agent.url, "preferredTransport": offer.agent.binding}
    return _official(offer, endpoint, {"type": "http", "scheme": "bearer"}, _security_03)


def _capability_list(offer: Offer) -> JsonObject:
    agent = offer.agent
    capabilities = [
        _stated(id=skill.id, description=skill.description, mode="sync")
        | _stated(inputSchema=skill.input_schema, outputSchema=skill.output_schema, **_behaviour(skill))
        | (_security_03(skill.scopes) if skill.scopes else {})
        for skill in offer.skills
    ]
    return _stated(
        schemaVersion="a2a/1.0",
        name=agent.name,
        description=agent.description,
        version=agent.version,
        homepage=agent.homepage,
        provider=agent.organization and _stated(name=agent.organization, url=agent.homepage),
        protocols=["a2a/1.0"],
        endpoint=agent.url,
        capabilities=capabilities,
        auth=[{"type": _SCHEME if offer.needs_token else "none"}],
        **(_security_03(offer.scopes) if offer.scopes else {}),
        audience=offer.audience,
        acceptedIssuers=offer.issuers,
        rateLimit=_stated(requestsPerMinute=offer.calls_per_minute, concurrentTasks=offer.concurrent_calls),
    ) | ({} if offer.available else {"available": False})


def _peer_card(offer: Offer) -> JsonObject:
    agent = offer.agent
    return {
        "agent": agent.name,
        "version": agent.version,
        "provider": {"organisation": agent.organization, "service": agent.name} if agent.organization else None,
        "audience": offer.audience,
        "accepted_issuers": offer.issuers,
        "declared": sorted({*offer.scopes, *(scope for skill in offer.skills for scope in skill.scopes)}),
        "required_scopes": offer.scopes,
        "limits": _stated(calls_per_minute=offer.calls_per_minute, max_concurrent_calls=offer.concurrent_calls) or None,
        "available": offer.available,
        "skills": [
            {
                "name": skill.id,
                "description": skill.description,
                "input_schema": skill.input_schema,
                "output_schema": skill.output_schema,
                "required_scopes": skill.scopes,
                "idempotent": skill.idempotent,
                "requires_approval": skill.requires_approval,
            }
            for skill in offer.skills
        ],
    }


WRITERS: dict[str, Callable[[Offer], JsonObject]] = {
    Dialect.V1: _version_1,
    Dialect.V03: _version_03,
    Dialect.CAPABILITY_LIST: _capability_list,
    Dialect.PEER_CARD: _peer_card,
}
