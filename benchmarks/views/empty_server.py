"""An aiohttp server whose handler does nothing. Its argument is the port."""

import sys

from aiohttp import web


async def answer(_: web.Request) -> web.Response:
    return web.Response()


if __name__ == "__main__":
    application = web.Application()
    application.router.add_get("/{path:.*}", answer)
    web.run_app(application, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
