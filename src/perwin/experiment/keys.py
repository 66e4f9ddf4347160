"""Which host each arm's calls go to, and with which real key."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from perwin.agents.base import Agent
from perwin.experiment.llama import is_llama_cpp
from perwin.gateway.routing import DEFAULT_URLS, KEY_VARIABLES, Policy, Upstream
from perwin.records.calls import Provider
from perwin.spec.model import Arm, Spec

_SHORTEST_SECRET = 8


def policy_for(spec: Spec, arm: Arm, agent: Agent, environ: Mapping[str, str]) -> Policy:
    upstreams = {p: _upstream(p, arm, agent, environ) for p in KEY_VARIABLES}
    if spec.cache == "disabled" and "openai" in arm.upstreams and is_llama_cpp(upstreams["openai"]):
        upstreams["openai"] = replace(upstreams["openai"], llama_cpp=True)
    return Policy(
        passthrough=agent.passthrough,
        rewrite=arm.rewrite,
        upstreams=upstreams,
        cache=spec.cache,
        refusal_status=agent.refusal_status,
    )


def _upstream(provider: Provider, arm: Arm, agent: Agent, environ: Mapping[str, str]) -> Upstream:
    """A host that the spec names gets a key only through `keysFrom`."""
    default_url = environ.get(f"PERWIN_UPSTREAM_{provider.upper()}") or DEFAULT_URLS[provider]
    variable = arm.keys_from.get(provider, None if provider in arm.upstreams else KEY_VARIABLES[provider])
    key = environ.get(variable, "").strip() if variable and not agent.passthrough else ""
    return Upstream(arm.upstreams.get(provider, default_url), key or None)


def check_keys(spec: Spec, name: str, agent: Agent, policy: Policy, environ: Mapping[str, str]) -> None:
    """Refuse an arm that has no key to spend with, or that would be handed a real one."""
    arm = spec.arms[name]
    keys = real_keys(spec, environ)
    for variable in () if agent.passthrough else agent.secret_variables:
        if any(key in environ.get(variable, "") for key in keys):
            raise arm.problem(
                "env",
                f"${{{variable}}} would hand arm {name!r} a real key, and let it spend around the gateway. "
                "Remove it: the arm gets a placebo key that the gateway swaps for the real one.",
            )
    if any(key in spec.text for key in keys):
        raise spec.problem(
            "", "the spec holds a real API key, and specs are copied into receipts. Remove it."
        )
    if agent.passthrough:
        return
    for provider, upstream in policy.upstreams.items():
        if provider in arm.keys_from and not upstream.key:
            # A key pasted in place of a name must not be echoed.
            shown = arm.keys_from[provider] if arm.keys_from[provider].isupper() else "that variable"
            raise arm.problem(
                "keysFrom",
                f"arm {name!r} takes its {provider} key from {shown}, which is not set. Export it.",
            )
    wanted = [agent.provider] if agent.provider else list(KEY_VARIABLES)
    if not any(policy.upstreams[p].key or p in arm.upstreams for p in wanted):
        login = {None: "`auth: passthrough`", "claude-cli": "`template: claude-subscription`"}.get(
            arm.template
        )
        raise arm.problem(
            "",
            f"arm {name!r} has no API key. Export {' or '.join(KEY_VARIABLES[p] for p in wanted)}, or name "
            f"another variable in `keysFrom`.{f' For your own login instead, set {login}.' if login else ''}",
        )


def real_keys(spec: Spec, environ: Mapping[str, str]) -> list[str]:
    variables = [*KEY_VARIABLES.values(), *(v for arm in spec.arms.values() for v in arm.keys_from.values())]
    return _secret_values(variables, environ)


def arm_secrets(agent: Agent, environ: Mapping[str, str]) -> list[str]:
    """The values of the arm's `${VAR}` references, which are never stored."""
    return _secret_values(agent.secret_variables, environ)


def _secret_values(variables: Iterable[str], environ: Mapping[str, str]) -> list[str]:
    values = {environ.get(variable, "").strip() for variable in variables}
    return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)
