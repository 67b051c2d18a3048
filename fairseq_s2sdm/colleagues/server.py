"""The page's requests, and LibreTranslate's `/translate` and `/languages`."""

import hmac
import html
import json
import logging
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import lxml.html
from flask import Flask, Response, abort, request, send_file
from langcodes import Language
from werkzeug.exceptions import HTTPException

from fairseq_s2sdm.colleagues.documents import NOT_IN_XML, Document, open_document
from fairseq_s2sdm.colleagues.drafts import Drafter, Line, Segment
from fairseq_s2sdm.text.languages import closest_code, language_coded
from fairseq_s2sdm.text.text import normalize
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

MAX_REQUEST_BYTES, MAX_CHARACTERS = 25_000_000, 20_000
CHOICES = 3  # translations of a sentence on the page
LOOPBACK = ("127.0.0.1", "localhost", "::1")
WITHOUT_KEY = ("page", "static", "languages")  # LibreTranslate's clients send none for the last
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
PROSE = ".//text()[normalize-space()][not(ancestor::script|ancestor::style|ancestor::code)]"


def create_app(drafter: Drafter, key: str | None = None) -> Flask:
    app = Flask(__name__, static_folder="page")
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    source, target = (code.replace("_", "-") for code in drafter.languages)
    model_thread = ThreadPoolExecutor(1)  # requests have the model in turn, in order of arrival

    def draft(lines: Sequence[str], n: int, *, is_for_page: bool = False) -> list[Line]:
        settings = {"rated": is_for_page, "by_sentence": is_for_page}
        return model_thread.submit(drafter.draft, lines, n, None, **settings).result()

    @app.before_request
    def guard() -> None:
        # Another site can point its own name at this machine, and so seem to be this one.
        if not key and urlsplit(f"//{request.host}").hostname not in LOOPBACK:
            abort(403, "without a key, this server answers only to localhost")
        if request.endpoint not in ("page", "static") and _is_from_another_site():
            abort(403, "another site's page may not call this server")
        if key and request.endpoint not in WITHOUT_KEY:
            bearer = request.authorization and request.authorization.token
            given = str(bearer or _fields().get("api_key"))
            if not hmac.compare_digest(given.encode(errors="replace"), key.encode()):
                abort(403, "the key is missing or wrong: use the address that the server printed")

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(UserError)
    def mistaken(error: UserError) -> tuple[dict[str, Any], int]:
        return {"error": str(error)}, 400

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/about")
    def about() -> dict[str, Any]:
        score = drafter.card.scores.get(drafter.translator.data.direction)
        return {
            "languages": languages(),
            "score": score and asdict(score),
            "space": drafter.space,
            "max_bytes": MAX_REQUEST_BYTES,
        }

    @app.post("/drafts")
    def drafts() -> list[list[dict[str, Any]]]:
        lines = draft(_texts(_fields().get("lines"), "lines"), CHOICES, is_for_page=True)
        return [[_record(each) for each in line.segments if each.source] for line in lines]

    @app.post("/approve")
    def approve() -> dict[str, Any]:
        pair = _texts([_fields().get("source"), _fields().get("target")], "source and target")
        try:
            drafter.memory.approve(*pair)
        except OSError as error:
            logger.error(f"could not write to {drafter.memory.paths[-1]}: {error}")
            abort(503, f"the server could not write to its memory: {error.strerror}")
        return {}

    @app.post("/lines")
    def lines_of_file() -> list[str]:
        return _uploaded(drafter.languages[0]).lines

    @app.post("/document")
    def document() -> Response:
        """The file comes again with its translations, so the server keeps no one's text."""
        opened, texts = _uploaded(drafter.languages[0]), request.files["texts"].read()
        try:
            content = opened.translated([normalize(text) for text in json.loads(texts)])
        except (ValueError, TypeError):
            abort(400, "the translations do not fit the file")
        return send_file(BytesIO(content), "application/octet-stream")

    @app.get("/languages")
    def languages() -> list[dict[str, Any]]:
        return [
            {"code": source, "name": _name_of(source), "targets": [target]},
            {"code": target, "name": _name_of(target), "targets": []},
        ]

    @app.post("/translate")
    def translate() -> dict[str, Any]:
        fields = _fields()
        is_batch, is_auto = isinstance(fields.get("q"), list), fields.get("source") == "auto"
        texts = _texts(fields["q"] if is_batch else [fields.get("q")], "q")
        for name, own in [("source", source), ("target", target)][is_auto:]:
            if (asked := str(fields.get(name))) != own and not closest_code(asked[:40], [own]):
                abort(400, f"{name} must be {own}: this model translates {source} to {target}")
        if (kind := fields.get("format") or "text") not in ("text", "html"):
            abort(400, "format must be text or html")
        if not (wanted := str(fields.get("alternatives") or 0)[:9]).isdecimal():
            abort(400, "alternatives must be a whole number")
        n = min(1 + int(wanted), drafter.translator.beam)

        forms = [(_Markup if kind == "html" else _Text)(text) for text in texts]
        drafted = iter(draft([line for form in forms for line in form.lines], n))
        found = [_versions(form, [next(drafted) for _ in form.lines], n) for form in forms]
        answer: dict[str, list[Any]] = {"translatedText": [own[0] for own in found]}
        if n > 1:
            answer["alternatives"] = [own[1:] for own in found]
        if is_auto:  # nothing is detected: the model has one source language
            answer["detectedLanguage"] = [{"confidence": 0, "language": source}] * len(texts)
        return {name: own if is_batch else own[0] for name, own in answer.items()}

    return app


class _Text:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")

    def translated(self, texts: Sequence[str]) -> str:
        return "\n".join(texts)


class _Markup:
    """The text between two tags is translated by itself."""

    def __init__(self, text: str) -> None:
        self.root = lxml.html.document_fromstring(f"<body>{NOT_IN_XML.sub('', text)}").body
        self.lines = self.root.xpath(PROSE)

    def translated(self, texts: Sequence[str]) -> str:
        for old, text in zip(self.lines, texts, strict=True):
            spaced = " " * old[0].isspace() + text + " " * old[-1].isspace()
            setattr(old.getparent(), "tail" if old.is_tail else "text", spaced)
        children = (lxml.html.tostring(child, encoding="unicode") for child in self.root)
        return html.escape(self.root.text or "", quote=False) + "".join(children)


def _versions(form: _Text | _Markup, lines: Sequence[Line], n: int) -> list[str]:
    each = [line.translations for line in lines]
    ranks = ([(own[rank:] or own)[0].text for own in each] for rank in range(n))
    return list(dict.fromkeys(map(form.translated, ranks)))


def _is_from_another_site() -> bool:
    """Browsers state the site for secure addresses, and else the origin. Programs state neither."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    return bool(request.origin) and str(request.origin).partition("://")[2] != request.host


def _fields() -> dict[str, Any]:
    fields = request.get_json() if request.is_json else request.values.to_dict()
    return fields if isinstance(fields, dict) else abort(400, "the request must be a JSON object")


def _texts(given: Any, name: str) -> list[str]:
    if not isinstance(given, list) or not all(isinstance(text, str) for text in given):
        abort(400, f"{name} must be given, as text")
    if len("\n".join(given)) > MAX_CHARACTERS:
        abort(413, f"the text is over the limit of {MAX_CHARACTERS:,} characters at once")
    return [text.encode(errors="replace").decode() for text in given]  # JSON allows half a pair


def _uploaded(language: str) -> Document:
    upload = request.files["file"]
    ending = Path(upload.filename or "").suffix[:20]
    if ending.lower() == ".gz":  # which would be unpacked, far past the limits
        abort(400, f"{upload.filename} is an archive. Unpack it first.")
    with tempfile.TemporaryDirectory() as folder:
        upload.save(path := Path(folder, "file" + ending * ending[1:].isalnum()))
        try:
            return open_document(path, language)
        except UserError as problem:
            abort(400, str(problem).replace(str(path), upload.filename or "the file"))


def _record(segment: Segment) -> dict[str, Any]:
    return asdict(segment) | {"doubts": segment.doubts}


def _name_of(code: str) -> str:
    """As it was coded: `language_coded` would call Twi by its macrolanguage."""
    return Language.get(code).display_name() if language_coded(code) else code
