"""Whatever stops the daemon, read from its own files: systemd, Docker, Compose, Kubernetes."""

from collections.abc import Sequence
from typing import Any

import yaml

from qdaemon.cli.supervisors import compose, dockerfile, kubernetes, systemd
from qdaemon.cli.supervisors.container import Launch
from qdaemon.cli.supervisors.model import Supervisor
from qdaemon.model.errors import Misconfigured
from qdaemon.model.values import Invalid
from qdaemon.settings.socket import read_text


def read(paths: Sequence[str], name: str | None = None) -> list[Supervisor]:
    """Files are known by their content, so that `<(kubectl get ...)` works too.

    A Dockerfile beside Compose files or manifests is taken as the image that they run.
    """
    supervisors = []
    images: dict[str, Launch] = {}
    documents: dict[str, list[Any]] = {}
    for path in paths:
        text = read_text(path)
        if dockerfile.recognises(text):
            images[path] = dockerfile.read(text)
        elif systemd.recognises(text) and not path.endswith((".yaml", ".yml")):
            supervisors.append(systemd.read(path, text))
        else:
            documents[path] = _documents(path, text)

    if not documents:
        return supervisors + [dockerfile.under_docker_run(*each) for each in images.items()]
    if len(images) > 1:
        raise Misconfigured(f"{', '.join(images)}: give only the Dockerfile of qdaemon's image")
    image = next(iter(images.values()), Launch())
    for reader in (compose, kubernetes):
        files = [path for path, found in documents.items() if any(map(reader.recognises, found))]
        own = [each for path in files for each in documents[path] if reader.recognises(each)]
        source = ", ".join(files)
        try:
            supervisors += reader.read(source, own, image, name) if own else []
        except Invalid as error:
            raise Misconfigured(f"{source}: {error}") from None
    return supervisors


def _documents(path: str, text: str) -> list[Any]:
    if path.endswith(".toml"):
        raise Misconfigured(f"{path}: give a settings file with --config")
    try:
        documents = list(yaml.load_all(text, compose.Loader))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        hint = "; render a template first, as with `helm template`" if "{{" in text else ""
        if "\u00a0" in text:
            line = text.count("\n", 0, text.index("\u00a0")) + 1
            hint = f"; line {line} holds a no-break space"
        raise Misconfigured(f"{path}: not valid YAML: {cause}{hint}") from None
    if not any(compose.recognises(each) or kubernetes.recognises(each) for each in documents):
        kinds = "a systemd unit, a Dockerfile, a Compose file or a Kubernetes manifest"
        raise Misconfigured(f"{path}: expected {kinds}")
    return documents
