"""The two pages for people: Review and Status."""

from fastapi import FastAPI
from starlette.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

from calibrant.calibration.certify import rough_percent
from calibrant.promises.live import WINDOW
from calibrant.report.page import templates_of
from calibrant.review.desk import Desk
from calibrant.serve import charts


def add_pages(app: FastAPI, desk: Desk) -> None:
    templates = templates_of("calibrant.serve")
    templates.globals.update(charts=charts, window=WINDOW)
    templates.filters.update(percent=rough_percent, grouped="{:,}".format)
    pages = {name: templates.get_template(f"{name}.html") for name in ("review", "status")}

    def render(name: str) -> HTMLResponse:
        return HTMLResponse(
            pages[name].render(page=name, status=desk.status(), model_error=desk.model_error)
        )

    @app.get("/", include_in_schema=False)
    def review() -> HTMLResponse:
        return render("review" if desk.has_store else "status")

    @app.get("/overview", include_in_schema=False)
    def overview() -> HTMLResponse:
        return render("status")

    app.mount("/static", StaticFiles(packages=[("calibrant.serve", "static")]))
