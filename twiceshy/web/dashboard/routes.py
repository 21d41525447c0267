"""Everything that the dashboard serves."""

from litestar import MediaType, Router, get


@get("/", media_type=MediaType.HTML)
async def overview() -> str:
    return "<!doctype html><title>twiceshy</title><h1>twiceshy</h1>"


router = Router("/", route_handlers=[overview], include_in_schema=False)
