from services import location, postgres  # noqa: F401
