"""Keeps the credentials that URLs carry out of messages and logs."""

import re

_QUERY = re.compile(r"(\?(?<=[^\s?]\?)|&(?=[\w-]+=))\S*[^\s'\"?.,:;)]")  # the second, after a space in it
_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]*@")
_TOKEN = re.compile(r"(\bhttps?://)[^\s/:@]+@")  # elsewhere, a name alone is a user's or a container's
_URL_START = re.compile(r"\w://")


def without_secrets(text: str) -> str:
    """A signature has no usual name, so the whole query of each URL is left out."""
    if not (url := _URL_START.search(text)):
        return text
    is_web = "http" in text  # elsewhere, a question mark may be a glob's
    rest = _QUERY.sub(lambda query: f"{query[1]}..." if is_web or "=" in query[0] else query[0], text[url.start() :])
    return _TOKEN.sub(r"\1...@", _PASSWORD.sub(r"\1...@", text[: url.start()] + rest))
