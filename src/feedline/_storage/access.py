"""How a reader reaches its URLs. It may hold credentials, so it goes to workers and nowhere else."""

import sys
from collections.abc import Mapping
from typing import Any

StorageOptions = Mapping[str, Any] | None


def _protocols(url: str) -> list[str]:
    """Of each link of a chain such as `zip://a.txt::s3://bucket/b.zip`."""
    return [link.partition("://")[0] for link in url.split("::") if "://" in link or link.isalpha()]


def _site(url: str) -> str:
    return "/".join(url.split("/")[: 3 if url.startswith("http") else 1])


class Access:
    def __init__(self, options: StorageOptions = None, home: str | None = None, config: Any = None) -> None:
        """Where data names the URLs, `home` is where that data is; a URL elsewhere must not get its credentials."""
        if not isinstance(options, Mapping | None):
            raise TypeError(f"storage_options must be a dict of fsspec's options, not a {type(options).__name__}")
        self._options, self._config = dict(options or {}), config
        self._home = home if home and "://" in home else None

    def __repr__(self) -> str:
        return "Access()"

    def __reduce__(self) -> tuple[Any, ...]:
        """What a program has put into fsspec's configuration is not in a new interpreter."""
        config = self._config or getattr(sys.modules.get("fsspec.config"), "conf", None)
        return Access, (self._options, self._home, config)

    def filesystem(self, url: str) -> tuple[Any, str]:
        """With the file's name in it."""
        import fsspec

        known = set(fsspec.available_protocols()) | set(_protocols(url))
        by_protocol = {name: one for name, one in self._options.items() if name in known and isinstance(one, Mapping)}
        at_home = self._home is None or _site(url) == _site(self._home)
        options = {name: one for name, one in self._options.items() if at_home and name not in by_protocol}
        for protocol in _protocols(url):
            kind = fsspec.get_filesystem_class(protocol)
            configured = fsspec.config.apply_config(kind, {}, self._config or {})
            for name in kind._get_kwargs_from_urls(url) if configured else ():
                configured.pop(name, None)
            if own := {**configured, **by_protocol.get(protocol, {})}:
                options[protocol] = own
        filesystem, path = fsspec.url_to_fs(url, **options)
        return filesystem, path


DEFAULT_ACCESS = Access()
