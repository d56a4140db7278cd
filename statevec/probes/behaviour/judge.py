"""Calls to a judge through the `openai` client: many at once, and none whose reply is stored."""

import hashlib
import json
import os
import re
import textwrap
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple, Protocol

from statevec.common.api_client import api_client, is_loopback, is_openai
from statevec.common.errors import InputError, StatevecError
from statevec.common.secrets import HIDDEN, hide_secrets
from statevec.study.judge import Judge

_USUAL_KEY = "OPENAI_API_KEY"
_MOST_FAILURES = 8
"""After so many calls in a row have failed for good, the judge is taken to be down."""
_SHORTEST_KEY = 8
# Some servers answer 400 also when an account is out of credit, which is no fault of one prompt.
_OF_THE_PROMPT = re.compile(r"(?i)context|too (?:long|large)|length|content.?(?:filter|policy)|flagged")
_UNFINISHED = {
    "length": "the reply reached the judge's limit on tokens",
    "content_filter": "the judge's filter ended the reply",
}


class Reply(NamedTuple):
    """What a judge said. With a `fault` it has no verdict, whatever its text."""

    text: str
    fault: str = ""

    @property
    def shown(self) -> str:
        return f"{self.text} ({self.fault})".strip() if self.fault else self.text


class ReplyStore(Protocol):
    """Where replies are kept, by `call_key`."""

    def read(self, key: str) -> tuple[str, str] | None: ...

    def write(self, key: str, reply: tuple[str, str]) -> None: ...


def call_key(judge: Judge, message: str) -> str:
    """A hash of all that decides a reply."""
    parts = [judge.url, judge.model, judge.request, message]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class JudgeClient:
    """One judge. Use it in a `with` block."""

    def __init__(self, judge: Judge) -> None:
        import openai

        self._judge, self._key = judge, _api_key(judge)
        self._failures: list[str] = []
        self._unstored: dict[str, Reply] = {}
        timeout = openai.Timeout(judge.timeout, connect=min(judge.timeout, 10))
        self._client = api_client(judge.url, self._key, timeout=timeout, max_retries=judge.retries)

    def __enter__(self) -> "JudgeClient":
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def ask_all(
        self, messages: Sequence[str], store: ReplyStore, advance: Callable[[], object] = lambda: None
    ) -> list[Reply]:
        """The reply to each message. If a call fails this raises, after storing the replies that came."""

        def reply_to(message: str) -> Reply:
            key = call_key(self._judge, message)
            if stored := self._unstored.get(key) or store.read(key):
                return Reply(*stored)
            if len(self._failures) >= _MOST_FAILURES:
                raise StatevecError(self._failures[-1])
            reply = self.ask(message)
            # An empty reply is more often a slip of the server than the last word of the judge.
            if reply.text or reply.fault in _UNFINISHED.values():
                store.write(key, reply)
            else:
                self._unstored[key] = reply
            return reply

        pool = ThreadPoolExecutor(self._judge.concurrency)
        try:
            calls = {message: pool.submit(reply_to, message) for message in dict.fromkeys(messages)}
            for _ in as_completed(calls.values()):
                advance()
        finally:
            # After Ctrl-C the calls under way are paid for already, so they are waited for and stored.
            pool.shutdown(cancel_futures=True)
        return [calls[message].result() for message in messages]

    def ask(self, message: str) -> Reply:
        """One call, with its retries. A prompt that the server turns down has a reply with a fault."""
        import openai

        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._judge.model,
                messages=[{"role": "user", "content": message}],
                extra_body=self._judge.request,
            )
            choice = (json.loads(response.content)["choices"] or [{}])[0]
            text, ending = _text((choice.get("message") or {}).get("content")), choice.get("finish_reason")
        except openai.APIStatusError as error:
            if error.status_code not in (400, 413, 422) or not _OF_THE_PROMPT.search(str(error.body)):
                raise self._failure(
                    f"answered {error.status_code}: {error.body}", error.status_code
                ) from None
            return Reply("", self._short(f"the server turned the prompt down: {error.body}"))
        except openai.APITimeoutError:
            raise self._failure(f"gave no reply in {self._judge.timeout:g} seconds (`timeout`)") from None
        except openai.APIError as error:
            raise self._failure(f"cannot be reached: {error.__cause__ or error}") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._failure("does not answer as OpenAI's chat API does; check `url`") from None
        self._failures.clear()
        text = self._hidden(text.strip().encode(errors="replace").decode())
        fault = _UNFINISHED.get(str(ending))
        return Reply(text, fault or ("" if text else "the reply was empty"))

    def _failure(self, what: str, status: int | None = None) -> StatevecError:
        key = "check its key" if self._key else "put its key in an environment variable"
        fixes = {
            **dict.fromkeys((401, 403), f"; {key}, which `api_key_env` names"),
            404: "; check `model`, and `url`, which usually ends in /v1",
            429: "; lower `concurrency`, or check the account's quota",
        }
        said = f"the judge {self._judge.model} at {self._judge.url} {self._short(what)}"
        self._failures.append(message := said + fixes.get(status or 0, ""))
        return StatevecError(message)

    def _short(self, text: str) -> str:
        return textwrap.shorten(hide_secrets(self._hidden(text)), 300)

    def _hidden(self, text: str) -> str:
        return text.replace(self._key, HIDDEN) if len(self._key) >= _SHORTEST_KEY else text


def _text(content: Any) -> str:
    """A message's text. Some servers give it in parts, with the reasoning as one of them."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


def _api_key(judge: Judge) -> str:
    """The key, or nothing. OpenAI's goes to no other company's address unless the study says so."""
    is_usual = is_openai(judge.url) or is_loopback(judge.url)
    name = judge.api_key_env or _USUAL_KEY * is_usual
    key = os.environ.get(name, "").strip()
    if judge.api_key_env and not key:
        raise InputError(f"the environment variable {name} is not set; put the judge's key in it")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"the environment variable {name} has characters that no key has; set it again")
    return key
