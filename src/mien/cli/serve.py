"""`mien serve`: the HTTP API and its web page."""

from typing import Annotated

import typer

from mien.cli import options
from mien.cli.groups import with_groups
from mien.cli.output import count, emit, say
from mien.engine import Engine
from mien.errors import needs_extra
from mien.gallery import Gallery
from mien.matching.decisions import Policy
from mien.server.keys import load_key
from mien.server.limits import MB, Limits

_UPLOAD = typer.Option("--max-upload-mb", min=1, help="The largest request.")
_MEMORY = typer.Option("--max-memory-mb", min=100, help="The memory that all requests may use together.")
_ORIGIN = typer.Option("--allow-origin", help="A site whose pages may call the server. It can be repeated.")


@with_groups
def command(
    port: Annotated[int, typer.Option("--port", min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option("--host", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    upload_mb: Annotated[int, _UPLOAD] = Limits.upload_bytes // MB,
    memory_mb: Annotated[int, _MEMORY] = Limits.memory_bytes // MB,
    queue: Annotated[int, typer.Option("--queue", min=1, help="Requests at once; more get 503.")] = Limits.queue,
    origins: Annotated[list[str] | None, _ORIGIN] = None,
    *,
    policy: Annotated[Policy, options.policy()],
    gallery: options.GalleryLocation = None,
    models: options.Models = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Serve the HTTP API, the web page and CompreFace's protocol. The key is MIEN_API_KEY, or is made for you."""
    with needs_extra("server"):
        from mien.server.app import create_app
        from mien.server.budget import share_heaps
        from mien.server.running import listen, make_server

    share_heaps()
    engine = Engine(models, threads, policy)
    with listen(host, port) as listener, Gallery(gallery, engine) as people:
        people.load()
        key = load_key()
        limits = Limits(upload_bytes=upload_mb * MB, memory_bytes=memory_mb * MB, queue=queue)
        server = make_server(create_app(people, key.secret, limits, origins or ()))
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        say(f"Serving {count(people.totals().people, 'person', 'people')} from {people.location} at {url}")
        if key.new:
            say(f"Your key, shown this once: {key.secret}")
        if key.file:
            say(f"The key is kept in {key.file}")
        if as_json:
            emit({"url": url, "gallery": people.location, "key_file": key.file and str(key.file)})
        server.run([listener])
