"""A loopback proxy that can cut a connection after the server has acted, so that the client never hears the reply."""

import select
import socket
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread


@contextmanager
def cutting_proxy(server, should_cut):
    """Gives its URL. `should_cut(request)` is asked when the reply to that request arrives."""

    class Relay(BaseRequestHandler):
        def handle(self):
            client, request = self.request, b""
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(OSError), socket.socket(socket.AF_UNIX) as upstream:
                upstream.connect(str(server.socket))
                while True:
                    source = select.select([client, upstream], [], [])[0][0]
                    if not (data := source.recv(1 << 20)):
                        return
                    if source is client:
                        request += data
                        upstream.sendall(data)
                    elif request and not data.startswith(b"-") and should_cut(request):
                        return
                    else:
                        request = b""
                        client.sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"redis://127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()
