"""`qdaemon web`: the web page, with no settings and no token."""

import os
import socket

import click

from qdaemon.cli.remote import Remote, pass_remote
from qdaemon.model.errors import Error
from qdaemon.system import users


@click.command()
@click.option(
    "-p",
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. Default: any that is free.",
)
@pass_remote
def web(remote: Remote, port: int) -> None:
    """Serve the web page, and print a link that signs in once.

    The page is on 127.0.0.1, and can do what you can do on the socket. It keeps running while the
    daemon restarts. Ctrl-C ends it.

    \b
    To see a server's page in your own browser:
      ssh -t -L 9749:127.0.0.1:9749 server sudo qdaemon web --port 9749
    """
    import asyncio

    from qdaemon.web import standalone

    remote.get("/v1/caller")  # So that a wrong socket is reported here, and not in the browser.
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise Error("no_port", f"cannot listen on port {port}: {cause}; try another") from None
    introductions = iter(["Open this link, which signs in once. Ctrl-C ends the page."])

    def announce(target: str) -> None:
        click.echo(next(introductions, "A browser has signed in. For another one:"), err=True)
        click.echo(f"http://127.0.0.1:{listener.getsockname()[1]}/{target}")

    user = users.name_of(os.geteuid()) or f"uid {os.geteuid()}"
    door = standalone.LinkDoor(remote._transport, user, announce)
    asyncio.run(standalone.serve(listener, door))
