"""From an HTTP request to a screen or an action, and back. For one event loop."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, quote, unquote

from aiohttp import web

from qdaemon.api.call import SMALL_BODY, Answer, text_answer
from qdaemon.api.http.page import ReadBody
from qdaemon.model.errors import Error, Refused, Unreachable
from qdaemon.model.values import Invalid
from qdaemon.system.log import own_logger
from qdaemon.web import actions, guards, render, sessions
from qdaemon.web.api import Api
from qdaemon.web.screens import deploys, failures, job, jobs, overview, problem, schedules
from qdaemon.web.visit import Door, Notice, Redirect, Screen, Visit

log = own_logger(__name__)

_SCREENS: dict[str, Callable[..., Awaitable[Screen | Redirect | Answer]]] = {
    "/": overview.show,
    "/jobs": jobs.show,
    "/jobs/(retry|cancel)": jobs.preview,
    "/jobs/([0-9]{1,18})": job.show,
    "/jobs/([0-9]{1,18})/log": job.whole_log,
    "/jobs/([0-9]{1,18})/json": job.as_json,
    "/failures": failures.show,
    "/schedules": schedules.show,
    "/deploys": deploys.show,
}
_NOTICE_SECONDS = 30
_LONGEST_NOTICE = 300  # Escaped, it has to fit in a cookie.


class Site:
    def __init__(self, door: Door) -> None:
        self._door = door
        # One thread, so that pages hold up neither the loop nor the journal's readers.
        self._renderer = ThreadPoolExecutor(1, thread_name_prefix="page")

    async def answer(self, request: web.BaseRequest, body: ReadBody) -> Answer:
        is_secure = request.secure or request.headers.get("X-Forwarded-Proto") == "https"
        target = re.sub(r"[?&]notice=\w+$", "", request.rel_url.raw_path_qs[1:])
        query, headers, cookies = request.query, request.headers, request.cookies
        visit = Visit(request.method, request.path, target, query, headers, cookies, is_secure)
        try:
            answer = await self._answer(visit, body)
        except Exception:
            log.exception("the page failed at %s %r", visit.method, visit.path)
            answer = text_answer("The page met an error of its own. The log has the details.", 500)
        return answer._replace(headers={**guards.HEADERS, **answer.headers})

    async def _answer(self, visit: Visit, body: ReadBody) -> Answer:
        if not self._door.knows_host(visit.host):
            return text_answer("This page is not served under that host name.", 403)
        if guards.is_foreign(visit):
            advice = "If a proxy is in between, have it pass on the browser's Host header."
            return text_answer(f"This request came from another site. {advice}", 403)
        if visit.method not in ("GET", "HEAD", "POST"):
            refusal = text_answer("The page takes GET and POST.", 405)
            return refusal._replace(headers={"Allow": "GET, HEAD, POST"})
        if file := render.STATIC.get(visit.path):
            return file
        api = None
        try:
            if visit.method == "POST":
                visit.form = dict(parse_qsl((await body(SMALL_BODY)).decode(errors="replace")))
            if visit.path == "/sign-in":
                return await self._sign_in(visit)
            if (visit.method, visit.path) == ("POST", "/sign-out"):
                self._door.sign_out(visit.cookie("session"))
                return _redirect(visit, "sign-in", visit.set_cookie("session", "", 0))
            if not (api := await self._door.admit(visit)):
                back = visit.form.get("back", "") if visit.method == "POST" else visit.target
                return await self._ask_to_sign_in(visit, back)
            return await (self._act if visit.method == "POST" else self._show)(visit, api)
        except Invalid as error:
            return await self._render(
                visit, api, problem.screen_for(Refused("invalid", str(error)))
            )
        except Error as error:
            if isinstance(error, Unreachable) and visit.method == "POST":
                words = "The daemon did not answer, so that may not have been done."
                return _redirect_with(Notice(words, "bad"), visit)
            return await self._render(visit, api, problem.screen_for(error))

    async def _sign_in(self, visit: Visit) -> Answer:
        """A token is posted, so that it is in no URL. A link's code works only once."""
        if self._door.takes_tokens:
            secret = visit.form.get("token", "").strip()
        else:
            secret = visit.query.get("code", "") if visit.method == "GET" else ""
        back = visit.form.get("back", "")
        if session := secret and self._door.sign_in(secret, visit.host):
            return _redirect(visit, back, visit.set_cookie("session", session, sessions.LIFETIME))
        if visit.method != "POST" and await self._door.admit(visit):
            return _redirect(visit, "")
        return await self._ask_to_sign_in(visit, back, was_refused=bool(secret))

    async def _ask_to_sign_in(self, visit: Visit, back: str, was_refused: bool = False) -> Answer:
        values = {"takes_tokens": self._door.takes_tokens, "back": back, "refused": was_refused}
        answer = await self._render(visit, None, Screen("sign-in", values, status=401))
        return answer._replace(headers={"WWW-Authenticate": 'Bearer realm="qdaemon"'})

    async def _show(self, visit: Visit, api: Api) -> Answer:
        for pattern, screen in _SCREENS.items():
            if found := re.fullmatch(pattern, visit.path):
                match shown := await screen(visit, api, *found.groups()):
                    case Screen():
                        return await self._render(visit, api, shown)
                    case Redirect():
                        return _redirect(visit, shown.target)
                    case Answer():
                        return shown
        raise Refused("not_found", "there is no such page")

    async def _act(self, visit: Visit, api: Api) -> Answer:
        """Every action is posted at the root, where its notice's cookie reaches all screens."""
        if not (action := actions.BY_PATH.get(visit.path)):
            raise Refused("not_found", "there is no such action")
        try:
            notice = await action(visit, api)
        except Invalid as error:
            notice = Notice(f"Nothing was done: {error}", "bad")
        except Refused as refusal:
            if refusal.code == "forbidden":
                raise
            notice = Notice(f"That did not work: {refusal}.", "bad")
        return _redirect_with(notice, visit)

    async def _render(self, visit: Visit, api: Api | None, screen: Screen) -> Answer:
        page = self._renderer.submit(render.page, screen, visit, api, _notice_for(visit))
        return Answer(await asyncio.wrap_future(page), screen.status, "text/html; charset=utf-8")


def _redirect(visit: Visit, target: str, headers: dict[str, str] | None = None) -> Answer:
    """A target that a form brought may lead only to one of our screens."""
    path, mark, query = target.partition("?")
    if not any(re.fullmatch(pattern, f"/{path}") for pattern in [*_SCREENS, "/sign-in"]):
        path = mark = query = ""
    location = visit.root + path + mark + quote(query, safe="%&=+", errors="replace")
    return Answer(b"", 303, "text/plain", {"Location": location, **(headers or {})})


def _redirect_with(notice: Notice, visit: Visit) -> Answer:
    """The words go in a cookie, where no link can forge them. The URL says which page gets them."""
    id, back = os.urandom(4).hex(), visit.form.get("back", "")
    words = quote(notice.words[:_LONGEST_NOTICE], safe="", errors="replace")
    cookie = visit.set_cookie("notice", f"{id}:{notice.tone}:{words}", _NOTICE_SECONDS)
    return _redirect(visit, f"{back}{'&' if '?' in back else '?'}notice={id}", cookie)


def _notice_for(visit: Visit) -> Notice | None:
    match visit.cookie("notice").split(":"):
        case [id, "good" | "warning" | "bad" as tone, words] if id == visit.query.get("notice"):
            return Notice(unquote(words), tone)
    return None
