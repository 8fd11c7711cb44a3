"""A mail server and a webhook on loopback, which keep what they are sent."""

import email
import email.policy
import json
import logging
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.harness import free_port

logging.getLogger("mail.log").setLevel(logging.ERROR)


def server_context(directory):
    """With the certificate that `tests.tls.Authority` has issued there."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "certificate.pem", directory / "key.pem")
    return context


class MailServer:
    """With a `password`, it takes mail only from the user "me"."""

    def __init__(self, password=None, port=None, **options):
        self.mails = []
        self.refusal = None
        self._password = password
        if password:
            options |= {"authenticator": self._authenticate, "auth_required": True}
        self._server = Controller(
            self, "127.0.0.1", port or free_port(), server_hostname="localhost", **options
        )
        self.address = f"127.0.0.1:{self._server.port}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *error):
        self._server.stop()

    async def handle_DATA(self, server, session, envelope):
        if self.refusal:
            return self.refusal
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients, mail.text = envelope.rcpt_tos, mail.get_content().replace("\r\n", "\n")
        self.mails.append(mail)
        return "250 OK"

    def _authenticate(self, server, session, envelope, mechanism, given):
        return AuthResult(success=given == (b"me", self._password.encode()), handled=False)


class Webhook(HTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}/secret-path"
        self.status = 200
        self.posts = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.headers = self.headers
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self._answer(self.server.status)

    def do_GET(self):
        self._answer(200)

    def _answer(self, status):
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *details):
        pass
