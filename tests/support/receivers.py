"""Things that alerts are sent to, on loopback."""

import email
import email.policy
import json
import socketserver
import threading

from tests.support.cards import card_v1
from tests.support.servers import Page

TOKEN = "t0ken-in-the-url"


class Hook:
    """A webhook on a site. `answer` is a status, or a function from a message to a status or a Page."""

    def __init__(self, site, path=f"/hook/{TOKEN}"):
        self.site, self.url, self.answer = site, site.url + path, 200
        self.tried, self.received = [], []
        site.pages[path] = self._receive

    def _receive(self, request, _):
        message = json.loads(request.body)
        answer = self.answer(message) if callable(self.answer) else self.answer
        page = Page(status=answer) if isinstance(answer, int) else answer
        self.tried.append(message)
        if page and page.status == 200:
            self.received.append(message)
        return page

    @property
    def agents(self):
        return [message["agent"] for message in self.received]


def watch(cardwatch, site, name, *options):
    site.put(card_v1("book", "cancel"), f"/{name}.json")
    cardwatch("add", f"{site.url}/{name}.json", "--name", name, *options)


def break_card(site, name):
    site.put(card_v1("book"), f"/{name}.json")


class _Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


class MailServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.mails, self.port = [], self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()
