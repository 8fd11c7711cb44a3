"""Reads the pods in Kubernetes manifests, whichever kind of workload holds them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from qdaemon.cli.supervisors.container import Candidate, Launch, daemons_among, optional
from qdaemon.cli.supervisors.model import Finding, Storage, Supervisor, Volume
from qdaemon.model import values
from qdaemon.model.values import Invalid

_DEFAULT_WINDOW = 30
_whole = values.integer(0, 2**31)
_TEMPORARY_VOLUMES = {"emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI"}
_tables = values.list_of(values.table)
_words = values.list_of(str)


def recognises(document: object) -> bool:
    return isinstance(document, dict) and "kind" in document


def read(
    source: str, documents: Sequence[dict[str, Any]], image: Launch, name: str | None
) -> list[Supervisor]:
    candidates = [
        Candidate(str(container.get("name")), container, pod)
        for document in documents
        for pod in _pods(document)
        for container in (*(optional(pod, "containers", _tables) or ()), *_sidecars(pod))
    ]
    if not candidates:
        raise Invalid("found no pod; give the manifest of the workload that runs qdaemon")
    return [_supervisor(source, each, image) for each in daemons_among(candidates, name)]


def _pods(resource: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each with what its workload says of all its replicas."""
    of_all = {key: resource[key] for key in ("replicas", "volumeClaimTemplates") if key in resource}
    if "containers" in resource:
        yield resource
    for key in ("spec", "template", "jobTemplate"):
        if isinstance(inner := resource.get(key), dict):
            yield from (of_all | pod for pod in _pods(inner))
    if str(resource.get("kind")).endswith("List"):
        for item in optional(resource, "items", _tables) or ():
            yield from _pods(item)


def _sidecars(pod: dict[str, Any]) -> list[dict[str, Any]]:
    early = optional(pod, "initContainers", _tables) or ()
    return [container for container in early if container.get("restartPolicy") == "Always"]


def _supervisor(source: str, candidate: Candidate, image: Launch) -> Supervisor:
    name, container, pod = f"{source} ({candidate.name})", candidate.spec, candidate.parent
    if "terminationGracePeriodSeconds" in container:
        raise Invalid("belongs in the pod's spec, not a container", "terminationGracePeriodSeconds")
    lifecycle = optional(container, "lifecycle", values.table) or {}
    launch = image.overridden(
        optional(container, "command", _words) or None,
        optional(container, "args", _words) or None,
        lifecycle.get("stopSignal"),
    )
    findings = launch.findings(name)
    pre_stop = optional(lifecycle, "preStop", _sleep_of)
    if pre_stop is None and lifecycle.get("preStop"):
        problem = (
            "the preStop hook uses up the grace period, and is not a sleep that can be counted"
        )
        fix = "leave room for it in terminationGracePeriodSeconds, or use shutdown.unready_delay"
        findings.append(Finding("warning", "pre_stop", name, problem, fix))
    if container in _sidecars(pod):
        problem = "a sidecar gets SIGTERM only once the main containers have exited"
        fix = "add their time to terminationGracePeriodSeconds, or list it under containers"
        findings.append(Finding("warning", "sidecar", name, problem, fix))
    window = optional(pod, "terminationGracePeriodSeconds", _whole)
    shares_pids = pod.get("shareProcessNamespace") or pod.get("hostPID")
    return Supervisor(
        name=name,
        window=_DEFAULT_WINDOW if window is None else window,
        setting="terminationGracePeriodSeconds: {}",
        pre_stop=pre_stop or 0.0,
        daemon_is_pid_1=not (shares_pids or launch.start.parent),
        wrapper=launch.start.unknown,
        storage=_storage(container, pod),
        findings=tuple(findings),
    )


def _storage(container: dict[str, Any], pod: dict[str, Any]) -> Storage:
    kinds: dict[str, Volume] = {}
    for volume in optional(pod, "volumes", _tables) or ():
        is_temporary = volume.keys() & _TEMPORARY_VOLUMES or volume.keys() == {"name"}
        kinds[str(volume.get("name"))] = "temporary" if is_temporary else "shared"
    for claim in optional(pod, "volumeClaimTemplates", _tables) or ():
        kinds[str((optional(claim, "metadata", values.table) or {}).get("name"))] = "own"
    mounts: dict[str, Volume] = {}
    for mount in optional(container, "volumeMounts", _tables) or ():
        kind = kinds.get(str(mount.get("name")), "temporary")
        is_divided = kind == "shared" and "subPathExpr" in mount
        mounts[str(mount.get("mountPath"))] = "own" if is_divided else kind
    return Storage(optional(pod, "replicas", _whole) or 1, mounts)


def _sleep_of(value: object) -> float | None:
    """How long a hook sleeps, or None if it does not plainly do so."""
    hook = values.table(value)
    if sleep := optional(hook, "sleep", values.table):
        return optional(sleep, "seconds", _whole)
    command = optional(optional(hook, "exec", values.table) or {}, "command", _words) or ()
    sleeps = re.findall(r"\bsleep\s+(\d+(?:\.\d+)?[smhd]?)\b", " ".join(command))
    return sum(map(values.duration, sleeps)) if sleeps else None
