"""An external datastore. With no kine, the only kind is an etcd on plain HTTP."""

import json
import urllib.request

from standin.client import Json, b64, unb64
from standin.runtime import Failure, not_modeled

BOOTSTRAP_KEY = b64("/bootstrap")


class ExternalEtcd:
    def __init__(self, url: str) -> None:
        if not url.startswith("http://") or "," in url:
            raise not_modeled("a --datastore-endpoint other than one etcd on http://")
        self.url = url

    def _call(self, verb: str, **body: str) -> Json:
        request = json.dumps({"key": BOOTSTRAP_KEY, **body}).encode()
        try:
            with urllib.request.urlopen(f"{self.url}/v3/kv/{verb}", request, 10) as answer:
                return dict(json.load(answer))
        except OSError as error:
            raise Failure(f"cannot reach the datastore: {error}") from error

    def load_bootstrap(self) -> str | None:
        return next((unb64(pair["value"]) for pair in self._call("range").get("kvs", [])), None)

    def save_bootstrap(self, text: str) -> None:
        self._call("put", value=b64(text))
