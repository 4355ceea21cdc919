"""An SMTP server and a webhook on loopback that record the messages they receive."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.helpers.ports import find_free_port

SMTP_PASSWORD = "mail-password"
WEBHOOK_TOKEN = "webhook-token"


@dataclass(frozen=True)
class Notification:
    to: list[str]
    title: str
    body: str


class NotificationServers:
    def __init__(self):
        self.mails = []
        self.posts = []
        self.is_down = False
        self.mail_port, self.hook_port = find_free_port(), find_free_port()
        self.mail_url = (
            f"mailto://unhem:{SMTP_PASSWORD}@127.0.0.1:{self.mail_port}"
            "?from=unhem@example.edu&to=media@example.edu"
        )
        self.hook_url = f"json://127.0.0.1:{self.hook_port}/{WEBHOOK_TOKEN}"

    def list_mails_to(self, address):
        return [mail for mail in self.mails if address in mail.to]

    async def handle_DATA(self, server, session, envelope):  # noqa: N802 (aiosmtpd)
        if self.is_down:
            return "451 Try again later"
        mail = message_from_bytes(envelope.content, policy=policy.default)
        self.mails.append(
            Notification(envelope.rcpt_tos, mail["Subject"], mail.get_body().get_content())
        )
        return "250 OK"


@contextmanager
def start_notification_servers():
    servers = NotificationServers()

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not servers.is_down:
                servers.posts.append(Notification([self.path], post["title"], post["message"]))
            self.send_response(503 if servers.is_down else 200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    def authenticate(server, session, envelope, mechanism, credentials):
        return AuthResult(success=credentials.password == SMTP_PASSWORD.encode(), handled=False)

    smtp_options = {
        "authenticator": authenticate,
        "auth_require_tls": False,
        "server_hostname": "localhost",
    }
    smtp_server = Controller(servers, "127.0.0.1", servers.mail_port, **smtp_options)
    smtp_server.start()
    with ThreadingHTTPServer(("127.0.0.1", servers.hook_port), WebhookHandler) as webhook_server:
        threading.Thread(target=webhook_server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield servers
        finally:
            webhook_server.shutdown()
            smtp_server.stop()
